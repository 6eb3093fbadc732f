// The board shows what the address says, so that Back, a reload and a shared link all work.
function go(query, isTyping) {
  for (const [name, value] of new URLSearchParams(location.search)) if (name.startsWith("__")) query.set(name, value);
  history[isTyping && history.state?.isTyping ? "replaceState" : "pushState"]({ isTyping }, "", `?${query}`);
  htmx.trigger("#pane-board", "moved");
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("#pane-board a[href^='/board/']:not([target])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  document.getElementById("filters")?.reset();
  go(new URLSearchParams([["task", link.pathname.split("/")[2]], ...new URLSearchParams(link.search)]), false);
});
document.addEventListener("input", ({ target }) => {
  if (target.form?.id !== "filters") return;
  const query = new URLSearchParams(location.search);
  query.set(target.name, target.value);
  query.delete("page");
  go(query, target.type === "search");
});
document.addEventListener("submit", (event) => event.target.id === "filters" && event.preventDefault());
addEventListener("popstate", () => {
  document.getElementById("filters")?.reset();
  htmx.trigger("#pane-board", "moved");
});
