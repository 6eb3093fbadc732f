// The board shows what the address says, so that Back, a reload and a shared link all work.
function go(query, isTyping) {
  for (const [name, value] of new URLSearchParams(location.search)) if (name.startsWith("__")) query.set(name, value);
  history[isTyping && history.state?.isTyping ? "replaceState" : "pushState"]({ isTyping }, "", `?${query}`);
  htmx.trigger("#pane-board", "moved");
}

// On a slow link, the links on show are older than what has been typed or chosen since.
function keepFilters(query) {
  for (const field of document.querySelectorAll("#filters :is(select, [type=search])")) {
    const shown = field.options ? (field.querySelector("[selected]") ?? field.options[0]).value : field.defaultValue;
    if (field.value === shown) continue;
    query.set(field.name, field.value);
    query.delete("page");
  }
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("#pane-board a[href^='/board/']:not([target])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const query = new URLSearchParams([["task", link.pathname.split("/")[2]], ...new URLSearchParams(link.search)]);
  if (link.closest("#tasks, #tracks, .notice")) document.getElementById("filters")?.reset();
  else keepFilters(query);
  go(query, false);
  if (link.hash) document.querySelector(link.hash)?.scrollIntoView();
});
document.addEventListener("input", ({ target }) => {
  if (target.form?.id !== "filters") return;
  // The board on show may not be that of the address, if that was stale.
  const query = new URLSearchParams(document.querySelector("#pane-board > :not(:last-child)") ? "" : location.search);
  query.set(target.name, target.value);
  query.delete("page");
  go(query, target.type === "search");
});
document.addEventListener("submit", (event) => event.target.id === "filters" && event.preventDefault());
addEventListener("popstate", () => {
  document.getElementById("filters")?.reset();
  htmx.trigger("#pane-board", "moved");
});
