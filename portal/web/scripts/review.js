// A sheet is sent as soon as each of its questions has an answer.
const unanswered = (sheet) => sheet.querySelector("fieldset:not(:has([aria-pressed=true]))");

function choose(fieldset, chosen) {
  const image = fieldset.form.querySelector("img");
  if (!(image.complete && image.naturalWidth)) return;
  for (const button of fieldset.querySelectorAll("button")) button.ariaPressed = button === chosen;
  fieldset.querySelector("input").value = chosen?.value ?? "null";
  if (!unanswered(fieldset.form)) fieldset.form.requestSubmit();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest(".sheet fieldset button");
  if (button) choose(button.parentElement, button);
});
document.addEventListener("keydown", (event) => {
  const pane = document.getElementById("pane-review");
  if (!pane?.offsetParent || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Backspace") {
    const last = [...pane.querySelectorAll("[aria-pressed=true]")].at(-1);
    return last ? choose(last.parentElement) : pane.querySelector("#back")?.click();
  }
  unanswered(pane)
    ?.querySelector(`[data-letter="${CSS.escape(event.key.toLowerCase())}"]`)
    ?.click();
});
