// Equity against Long & Hold, and beneath it the drawdown.

import { accountPath, get } from "../api.js";
import { decimal, percent } from "../format.js";
import { band, faded, line, numbers } from "./plot.js";
import { reading, timeChart } from "./time-chart.js";

export const equityChart = (name) =>
  timeChart({
    title: "Equity",
    preset: "All",
    nothing: ["No equity yet", "It is marked at the close of every bar."],
    load: (query) => get(`${accountPath(name)}/chart`, query),
    describe: (reply, colours) => ({
      traces: [
        line(numbers(reply.long_and_hold), colours.muted, {}, { width: 1.25, dash: "4px,2px" }),
        ...band(reply.equity_low, reply.equity_high, colours.accent),
        line(numbers(reply.equity), colours.accent, {}, { width: 2 }),
        line(
          reply.drawdown.map((depth) => -depth),
          colours.down,
          { yaxis: "y2", fill: "tozeroy", fillcolor: faded(colours.down, 0.16) },
          { width: 1 },
        ),
      ],
      panes: [
        { share: 0.72, tickformat: ",.0f" },
        {
          share: 0.28,
          tickformat: ".2~%",
          nticks: 3,
          range: [-1.1 * Math.max(...reply.drawdown, 0.001), 0],
        },
      ],
    }),
    readout: (reply, index) => [
      reading("Equity", decimal(reply.equity[index]), "accent"),
      reading("Long & Hold", decimal(reply.long_and_hold[index]), "baseline"),
      reading("Drawdown", percent(reply.drawdown[index]), "down"),
    ],
  });
