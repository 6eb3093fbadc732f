// A heading with a `sorts` button sorts its table's rows, and a second click reverses them.
// A row with `data-follows` stays below the row before it, and a cell's `data-value` stands for its text.
const orders = new Map();
const NAMES = new Intl.Collator(undefined, { numeric: true, sensitivity: "base" });

function sortValue(cell) {
  const written = cell?.dataset.value ?? cell?.querySelector("time")?.dateTime ?? cell?.textContent ?? "";
  const text = written.trim().replace(/^–$/, "");
  const number = text.match(/^[-+]?\d[\d,]*(\.\d+)?(?=%|\s|$)/)?.[0];
  return number ? Number(number.replaceAll(",", "")) : text;
}

// Cells without a figure go last, whichever way the figures go.
function compareValues(one, other, sign) {
  const kindOf = (value) => (typeof value === "number" ? 0 : value ? 1 : 2);
  if (kindOf(one) !== kindOf(other)) return kindOf(one) - kindOf(other);
  return sign * (typeof one === "number" ? one - other : NAMES.compare(one, other));
}

function sortTable(table, { column, isRising }) {
  [...table.tHead.rows[0].cells].forEach((heading, position) => {
    if (position === column) heading.setAttribute("aria-sort", isRising ? "ascending" : "descending");
    else heading.removeAttribute("aria-sort");
  });
  const entries = [];
  for (const row of table.tBodies[0].rows) {
    if ("follows" in row.dataset) entries.at(-1).rows.push(row);
    else entries.push({ value: sortValue(row.cells[column]), rows: [row] });
  }
  entries.sort((one, other) => compareValues(one.value, other.value, isRising ? 1 : -1));
  table.tBodies[0].append(...entries.flatMap((entry) => entry.rows));
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("th > .sorts");
  if (!button) return;
  const heading = button.parentElement;
  const shown = heading.getAttribute("aria-sort");
  const order = { column: heading.cellIndex, isRising: shown ? shown === "descending" : !("falls" in button.dataset) };
  orders.set(heading.closest(".wide").id, order);
  sortTable(heading.closest("table"), order);
});

// An update arrives in the portal's order.
window.htmx?.registerExtension("sorting", {
  htmx_before_swap(_, { tasks }) {
    for (const frame of tasks[0]?.fragment.querySelectorAll(".wide[id]") ?? [])
      if (orders.has(frame.id)) sortTable(frame.querySelector("table"), orders.get(frame.id));
  },
});
