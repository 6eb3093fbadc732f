// A change in Set-up reloads the page. What is typed and not saved is put back afterwards.
const fieldsOf = (form) => [...form.querySelectorAll("input:not([type=file]), textarea, select")];
const stateOf = (field) => (field.matches("[type=checkbox], [type=radio]") ? "checked" : "value");
const typedIn = new Set();
let waiting = JSON.parse(sessionStorage.getItem("drafts") ?? "{}");
sessionStorage.removeItem("drafts");

document.addEventListener("input", ({ target }) => target.matches(".mv form[hx-post] *") && typedIn.add(target));
document.addEventListener("reset", ({ target }) => {
  for (const field of target.elements) typedIn.delete(field);
});

document.addEventListener("reopening", ({ detail: { saved, late } }) => {
  for (const field of saved.elements) if (!late.has(field)) typedIn.delete(field);
  // Forms that were never shown since the last reload still have theirs waiting.
  const drafts = { ...waiting };
  for (const { form } of typedIn) {
    if (!form?.isConnected) continue;
    // A data-basis field says which version was edited, so it comes back too.
    const kept = fieldsOf(form).map((field) => (typedIn.has(field) || "basis" in field.dataset ? field[stateOf(field)] : null));
    drafts[form.id] = kept;
  }
  sessionStorage.setItem("drafts", JSON.stringify(drafts));
});

document.addEventListener("htmx:after:settle", () => {
  const forms = Object.keys(waiting).map((id) => document.getElementById(id));
  for (const form of forms.filter(Boolean)) {
    const { [form.id]: values, ...rest } = waiting;
    waiting = rest;
    fieldsOf(form).forEach((field, position) => {
      if ((values[position] ?? null) === null) return;
      field[stateOf(field)] = values[position];
      field.dispatchEvent(new Event("input", { bubbles: true }));
      field.closest("details")?.setAttribute("open", "");
    });
  }
});
