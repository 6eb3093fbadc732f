// The address names the open tab, and Admin's part or Submit's task, so that Back, a reload and a shared link all work.
const tabButton = (id) => document.querySelector(`[role=tab][data-tab-id="${CSS.escape(id)}"]`);
let isOpening = false;

// Gradio draws a tab's button late: Admin's once it knows the viewer, and those of its parts after that.
const drawing = new MutationObserver(openAskedTab);
function openAskedTab() {
  const query = new URLSearchParams(location.search);
  const [tab, part] = [query.get("tab") || "leaderboard", query.get("part")];
  const buttons = [tabButton(tab)];
  if (part && tab === "admin") buttons.push(tabButton(part));
  isOpening = true;
  for (const button of buttons) if (button?.ariaSelected !== "true") button?.click();
  isOpening = false;
  if (buttons.includes(null)) drawing.observe(document, { childList: true, subtree: true });
  else drawing.disconnect();
}

document.addEventListener(
  "click",
  ({ target }) => {
    const button = target.closest("[role=tab]");
    if (!button || isOpening || button.ariaSelected === "true") return;
    const query = new URLSearchParams(location.search);
    const id = button.dataset.tabId;
    const part = button.closest("#admin") ? id : document.querySelector("#admin [aria-selected=true]")?.dataset.tabId;
    query.delete("part");
    query.set("tab", button.closest("#admin") ? "admin" : id);
    if (query.get("tab") === "admin" && part) query.set("part", part);
    const task = document.querySelector("#submit [type=radio]:checked");
    if (id === "submit" && task) query.set("part", task.value);
    if (id === "leaderboard") query.delete("tab");
    drawing.disconnect();
    history.pushState(null, "", `?${query}`);
  },
  { capture: true },
);

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/?tab=']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const query = new URLSearchParams(location.search);
  query.delete("part");
  for (const [name, value] of new URLSearchParams(link.search)) query.set(name, value);
  history.pushState(null, "", `?${query}`);
  openAskedTab();
  scrollTo(0, 0);
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches("#submit [type=radio]")) return;
  const query = new URLSearchParams(location.search);
  query.set("part", target.value);
  history.replaceState(null, "", `?${query}`);
});

addEventListener("popstate", openAskedTab);
openAskedTab();
