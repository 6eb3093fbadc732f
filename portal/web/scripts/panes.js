// htmx fetches each pane again and changes only what differs. This keeps it off what a person is doing.
Object.assign(htmx.config, { defaultSwap: "innerMorph", history: false, defaultTimeout: 0 });

const edited = new WeakSet();
document.addEventListener("input", ({ target }) => {
  // A data-basis field says which version was edited, so it must not move on either.
  for (const field of [target, ...(target.form?.querySelectorAll("[data-basis]") ?? [])]) edited.add(field);
});
document.addEventListener("reset", ({ target }) => {
  for (const field of target.elements) edited.delete(field);
});

function report(ctx, isFailing) {
  if (ctx?.request.method === "GET") document.getElementById("offline").hidden = !isFailing;
  return !isFailing;
}

htmx.registerExtension("panes", {
  htmx_config_request: (pane, { ctx }) => !!pane.offsetParent && !(document.hidden && ctx.sourceEvent.type === "every"),
  htmx_error: (_, { ctx }) => report(ctx, true),
  htmx_after_request: (_, { ctx }) => ctx.request.method !== "GET" || report(ctx, ![200, 403].includes(ctx.response.status)),
  // Elements are matched by id, so what is typed in one form never lands in another.
  htmx_before_swap(_, { ctx, tasks }) {
    for (const form of tasks[0]?.fragment.querySelectorAll("form[hx-post]") ?? [])
      form.id = `${ctx.target.id}${form.getAttribute("hx-post")}:${form.dataset.key ?? ""}`;
  },
  htmx_before_morph_attr: (_, { attrName }) => attrName !== "open",
  htmx_before_morph_node(field, { newNode }) {
    if (!edited.has(field)) return true;
    if (field.matches("select")) return field.value === newNode.value;
    if (field.selectionStart !== null) field.defaultValue = newNode.defaultValue;
    return false;
  },
});
