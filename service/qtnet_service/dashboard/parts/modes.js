// What is at stake and where the prices come from: never to be mistaken for one another.

import { h } from "../dom.js";
import { service } from "../service.js";
import { notice } from "./panels.js";

const PAPER_TWIN =
  "Figures and charts are the paper twin's; the broker's are under Live on the account's page.";
const MODES = {
  real: ["Real money", `Signals place real orders. ${PAPER_TWIN}`],
  demo: ["Broker demo", `Signals place orders with a broker's play money. ${PAPER_TWIN}`],
  webhook: [
    "Sent to a gateway",
    "Targets go to a webhook, which may trade real money. Figures and charts are the paper twin's.",
  ],
  paper: ["Paper"],
  "made-up": [
    "Made-up prices",
    "No market ever traded them, so a profit here says nothing of a real one.",
  ],
  replay: ["Replay", "These are past prices played again, not today's market."],
};

function stake({ name }) {
  const environment = service.live.get(name)?.environment;
  if (environment === "real") return environment;
  return service.hooked.has(name) ? "webhook" : (environment ?? "paper");
}
const prices = (source) => (source.made_up ? "made-up" : source.replayed && "replay");
const badge = (mode) => mode && h(`span.mode.${mode}`, MODES[mode][0]);

export const isReal = (account) => ["real", "webhook"].includes(stake(account));
export const priceBadge = (market) => badge(prices(market));
export const modeBadges = (account) =>
  h("span.together", badge(stake(account)), priceBadge(account));

export const modeNotices = (...accounts) =>
  [...new Set(accounts.flatMap((account) => [stake(account), prices(account)]))]
    .filter((mode) => MODES[mode]?.[1])
    .map((mode) => notice(mode, `${MODES[mode][0]}.`, MODES[mode][1]));
