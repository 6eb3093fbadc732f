// A `drop` label takes files that are dragged onto it, and hands them to its file field.
const zoneOf = (event) => (event.dataTransfer.types.includes("Files") ? event.target.closest?.(".mv .drop") : null);

document.addEventListener("dragover", (event) => {
  const zone = zoneOf(event);
  if (!zone) return;
  event.preventDefault();
  zone.classList.add("is-under-file");
});
document.addEventListener("dragleave", (event) => zoneOf(event)?.classList.remove("is-under-file"));
document.addEventListener("drop", (event) => {
  const zone = zoneOf(event);
  if (!zone) return;
  event.preventDefault();
  zone.classList.remove("is-under-file");
  const field = zone.querySelector("[type=file]");
  if (event.dataTransfer.files.length > 1 && !field.multiple) return alert("Drop one file at a time.");
  field.files = event.dataTransfer.files;
  field.dispatchEvent(new Event("input", { bubbles: true }));
});

// What was said of one attempt must not seem to be said of the next, which may come through the other form.
const closeRefusal = () => document.querySelector("#toast[data-tone=bad] button")?.click();
document.addEventListener("input", ({ target }) => target.matches("#submit [type=file]") && closeRefusal());
document.addEventListener(
  "click",
  (event) => {
    if (event.target.closest("[role=tab]")) closeRefusal();
    if (!event.target.closest("#submit .submits")) return;
    closeRefusal();
    // A second click would replace the receipt with the news that nothing was added.
    if (event.detail > 1) event.stopPropagation();
  },
  { capture: true },
);
