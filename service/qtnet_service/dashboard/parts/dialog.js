// Dialogs, and the fields of their forms.

import { h } from "../dom.js";
import { capitalised } from "../format.js";
import { changed } from "../service.js";

export function openDialog(title, ...body) {
  const close = h("button.close", { "aria-label": "Close", onclick: () => dialog.close() }, "×");
  const attributes = { "aria-label": title, closedby: "any", onclose: () => dialog.remove() };
  const dialog = h("dialog", attributes, h("h2", title), body, close);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Ask before doing `act` with the form's filled fields. A refusal is shown, and the form stays. */
export function ask({ title, body, verb, tone = "primary", act }) {
  const refusal = h("p.refusal", { role: "alert" });
  const submit = h(`button.${tone}`, verb);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h("form", { onsubmit }, body, refusal, h("footer", cancel, submit));
  const dialog = openDialog(title, form);
  dialog.removeAttribute("closedby"); // a stray click beside it must not lose what was typed

  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      await act(Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== "")));
      dialog.close();
    } catch (error) {
      refusal.textContent = capitalised(error.message);
      submit.disabled = false;
    }
    changed();
  }
}

export const field = (label, control) => h("label.field", h("span", label), control);

export const numberField = (label, name, placeholder, value) =>
  field(label, h("input", { name, placeholder, value, type: "number", step: "any", min: 0 }));

/** `options` are [value, label] pairs. */
export const select = (name, options, chosen) =>
  h(
    "select",
    { name },
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
