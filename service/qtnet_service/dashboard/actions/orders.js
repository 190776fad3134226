// An account's buttons: pause, resume, flatten and switch. Each asks first.

import { accountPath, send } from "../api.js";
import { h } from "../dom.js";
import { ask } from "../parts/dialog.js";
import { side, strategyTitle } from "../parts/labels.js";
import { isReal, modeBadges } from "../parts/modes.js";
import { facts } from "../parts/panels.js";
import { canAct, service } from "../service.js";
import { strategyFields, withParameters } from "./strategy.js";

const EFFECTS = {
  Pause: "It keeps its position and follows no new signal until it is resumed.",
  Resume: "It follows its signal again, which may trade at the next open.",
  Flatten: "It closes its position at the next open, and stays flat until it is resumed.",
};
const WAITS = " No live order is sent until the halt switch is lifted.";

export function orderButtons(account) {
  const button = (verb, possible) =>
    h("button", { disabled: !possible, onclick: () => askToOrder(account, verb) }, verb);
  return (
    canAct() &&
    h(
      "div.tools",
      account.status === "trading" ? button("Pause", true) : button("Resume", !service.halted),
      button("Flatten", account.status !== "flattened"),
      h("button", { onclick: () => askToSwitch(account) }, "Switch model"),
    )
  );
}

const standing = (account) =>
  facts(
    ["Account", modeBadges(account)],
    ["Position", side(account.side, account.lots)],
    ["Trades by", strategyTitle(account.strategy)],
  );

function askToOrder(account, verb) {
  ask({
    title: `${verb} ${account.name}?`,
    verb,
    tone: verb === "Flatten" || isReal(account) ? "danger" : "primary",
    body: [h("p", EFFECTS[verb], verb === "Flatten" && service.halted && WAITS), standing(account)],
    act: () => send("POST", `${accountPath(account.name)}/${verb.toLowerCase()}`),
  });
}

async function askToSwitch(account) {
  ask({
    title: `Switch the model of ${account.name}?`,
    verb: "Switch",
    tone: isReal(account) ? "danger" : "primary",
    body: [
      h(
        "p",
        "The new strategy warms up on the stored bars and decides from the next bar, which may trade.",
      ),
      standing(account),
      await strategyFields(account),
    ],
    act: (fields) => send("PUT", `${accountPath(account.name)}/strategy`, withParameters(fields)),
  });
}
