// Choose a view by the address. A view fills its element and gives back its refresh function.

import { h } from "./dom.js";
import { empty } from "./parts/panels.js";
import { accountView } from "./views/account.js";
import { compareView } from "./views/compare.js";
import { modelsView } from "./views/models.js";
import { overviewView } from "./views/overview.js";

export const SECTIONS = [
  { title: "Overview", href: "#/", view: overviewView },
  { title: "Compare", href: "#/compare", view: compareView },
  { title: "Models", href: "#/models", view: modelsView },
];

export const notFound = (message) =>
  empty("Not found", message, h("a.button", { href: "#/" }, "Back to the overview"));

/** Open the address's view in `root`. */
export function openView(root) {
  const [path, query] = (location.hash || "#/").split("?");
  const account = /^#\/accounts\/([\w.-]+)$/.exec(path)?.[1];
  if (account) return { title: account, section: SECTIONS[0], refresh: accountView(root, account) };
  const section = SECTIONS.find(({ href }) => href === path);
  if (section)
    return { ...section, section, refresh: section.view(root, new URLSearchParams(query)) };
  root.append(notFound("The dashboard has no such page."));
  return { title: "Not found", refresh() {} };
}
