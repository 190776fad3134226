// The reader's choice of theme and of the colour that means "up", kept in this browser.

export const CHOICES = {
  theme: { system: "System", light: "Light", dark: "Dark" },
  up: { green: "Green", red: "Red" },
};

const root = document.documentElement;
const announce = () => dispatchEvent(new Event("recolour"));

export const preference = (name) => localStorage[name] ?? Object.keys(CHOICES[name])[0];

export function prefer(name, value) {
  root.dataset[name] = localStorage[name] = value;
  announce();
}

for (const name of Object.keys(CHOICES)) root.dataset[name] = preference(name);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", announce);
