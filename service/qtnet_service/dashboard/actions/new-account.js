// The form that opens an account.

import { get, send } from "../api.js";
import { h } from "../dom.js";
import { ask, field, numberField, select } from "../parts/dialog.js";
import { accountHref } from "../parts/labels.js";
import { canAct, service } from "../service.js";
import { strategyFields, withParameters } from "./strategy.js";

const COSTS = [
  ["exchange", "The exchange's"],
  ["paper", "The paper's flat rate"],
];
const NAME = {
  name: "name",
  required: true,
  maxlength: 64,
  autocomplete: "off",
  pattern: "[A-Za-z0-9][\\w.\\-]*",
};

export const newAccountButton = () =>
  canAct() && h("button.primary", { onclick: askForAccount }, "New account");

async function askForAccount() {
  const { items: markets } = await get("/instruments");
  const symbols = service.symbols.map((symbol) => [symbol, symbol]);
  const fed = markets.find((market) => market.newest_bar)?.symbol;
  ask({
    title: "New paper account",
    verb: "Open account",
    body: [
      h("p", "It warms up on the stored bars, starts flat, and trades from the next bar."),
      h(
        "div.fields",
        field(
          "Name",
          h("input", { ...NAME, title: "Letters, digits, dots, dashes and underscores" }),
        ),
        field("Instrument", select("instrument", symbols, fed)),
      ),
      await strategyFields(),
      h("div.fields", numberField("Capital", "capital", 1_000_000), numberField("Lots", "lots", 1)),
      h("details", h("summary", "Costs and limits"), limitFields()),
    ],
    act: openAccount,
  });
}

const limitFields = () => [
  h(
    "div.fields",
    field("Fees", select("costs", COSTS)),
    numberField("Size as a multiple of equity", "equity_fraction", "Use lots"),
  ),
  h(
    "div.fields",
    numberField("Daily loss, %", "daily_loss_limit", "No limit"),
    numberField("Drawdown, %", "drawdown_limit", "No limit"),
    numberField("Reversals a day", "max_reversals_per_day", "No limit"),
  ),
  h(
    "label.check",
    h("input", { type: "checkbox", name: "flat_overnight", value: "true" }),
    "Flat overnight",
  ),
];

async function openAccount(fields) {
  for (const name of ["daily_loss_limit", "drawdown_limit"])
    if (name in fields) fields[name] /= 100;
  const { name } = await send("POST", "/accounts", withParameters(fields));
  location.hash = accountHref(name);
}
