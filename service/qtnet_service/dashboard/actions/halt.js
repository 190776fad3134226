// The switch that halts everything.

import { send } from "../api.js";
import { h } from "../dom.js";
import { ask } from "../parts/dialog.js";
import { notice } from "../parts/panels.js";
import { canAct, service } from "../service.js";

const HALT = {
  title: "Halt everything?",
  verb: "Halt everything",
  tone: "danger",
  effect:
    "Every account closes its position at its next open, and stays flat until the halt is lifted.",
};
const LIFT = {
  title: "Lift the halt?",
  verb: "Lift the halt",
  effect:
    "Each account gets back the status that it had. Those that were trading trade from their next open.",
};

export function haltButton() {
  const halted = !service.halted;
  const { effect, ...question } = halted ? HALT : LIFT;
  const real = [...service.live]
    .filter(([, link]) => link.environment === "real")
    .map(([name]) => name);
  const onclick = () =>
    ask({
      ...question,
      body: [
        h("p", effect),
        real.length > 0 && notice("real", "Real money", `is traded by ${real.join(", ")}.`),
      ],
      act: () => send("PUT", "/halt", { halted }),
    });
  return canAct() && h("button.stop", { onclick }, halted ? "Halt all" : "Lift halt");
}
