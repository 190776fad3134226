// The settings dialog.

import { fill, h } from "../dom.js";
import { openDialog } from "../parts/dialog.js";
import { facts, segments } from "../parts/panels.js";
import { CHOICES, prefer, preference } from "../preferences.js";
import { signOut } from "../session.js";

const keys = (...names) =>
  h(
    "span.together",
    names.map((name) => h("kbd", name)),
  );

export function openSettings() {
  const choices = h("div");
  const choice = (label, name) => [
    label,
    segments(label, CHOICES[name], preference(name), (value) => (prefer(name, value), draw())),
  ];
  const draw = () => fill(choices, facts(choice("Theme", "theme"), choice("Colour for up", "up")));
  draw();
  openDialog(
    "Settings",
    choices,
    h("h3", "Keys"),
    facts(
      ["Overview, Compare, Models", keys("1", "2", "3")],
      ["On a chart: earlier, later", keys("←", "→")],
      ["On a chart: zoom in, zoom out", keys("+", "−")],
      ["On a chart: newest bars", keys("End")],
    ),
    h(
      "footer",
      h("a.button", { href: "/docs", target: "_blank" }, "API manual"),
      h("button", { onclick: () => signOut() }, "Sign out"),
    ),
  );
}
