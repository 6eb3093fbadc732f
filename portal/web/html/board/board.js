const holder = () => element.querySelector("[data-first]");
const asked = new URLSearchParams(location.search);
let task = /^(\d+|all)$/.test(asked.get("task")) ? asked.get("task") : holder().dataset.first;
let query = new URLSearchParams([...asked].filter(([name]) => ["release", "phase", "show", "search", "label", "sort", "page"].includes(name)));
let latest = 0, shown = "";

async function load() {
  const mine = ++latest, response = await fetch("/board/" + task + "?bare=1&" + query).catch(() => null);
  if (response && !response.ok && response.status < 500 && !shown && (query.size || task !== holder().dataset.first))
    return go(holder().dataset.first, "");
  const html = response?.ok && await response.text();
  if (!html || mine !== latest || html === shown) return;
  const active = document.activeElement, name = holder().contains(active) && active.name, caret = active.selectionStart;
  holder().innerHTML = shown = html;
  const field = name && holder().querySelector("[name=" + name + "]");
  if (field) field.focus(), field.setSelectionRange?.(caret, caret);
}

// The address always leads to what is showing.
function go(toTask, toQuery) {
  task = toTask, query = new URLSearchParams(toQuery);
  const theme = [...asked].filter(([name]) => name.startsWith("__"));
  history.replaceState(null, "", "?" + new URLSearchParams([["task", task], ...query, ...theme]));
  load();
}

element.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/board/']:not([target])");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go(link.pathname.split("/")[2], link.search);
});
element.addEventListener("input", (event) => go(task, [...new FormData(event.target.form)].filter(([, value]) => value)));
element.addEventListener("submit", (event) => event.preventDefault());
new IntersectionObserver(([seen]) => seen.isIntersecting && load()).observe(element);
setInterval(() => element.offsetParent && !document.hidden && load(), 5000);
load();
