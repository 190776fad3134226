// A small line of equity, against a dotted line at its first value.

import { h } from "../dom.js";

const [WIDTH, HEIGHT] = [132, 30];

export function sparkline(texts) {
  const values = texts.map(Number);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const y = (value) =>
    (high > low ? 2 + ((HEIGHT - 4) * (high - value)) / (high - low) : HEIGHT / 2).toFixed(1);
  const points = values.map(
    (value, index) => `${((WIDTH * index) / (values.length - 1)).toFixed(1)},${y(value)}`,
  );
  const direction = ["down", "muted", "up"][Math.sign(values.at(-1) - values[0]) + 1];
  return h(
    `svg.sparkline.${direction}`,
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true },
    h("path.start", { d: `M0,${y(values[0])}H${WIDTH}` }),
    h("path", { d: `M${points.join("L")}` }),
  );
}
