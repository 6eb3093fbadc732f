// A sheet is sent as soon as each of its questions has an answer, and again if one is then changed.
const unanswered = (sheet) => sheet.querySelector("fieldset:not(:has([aria-pressed=true]))");
// On a sheet that the reviewer has come back to, keys go through the questions again.
const nextQuestion = (sheet) => sheet.querySelector("fieldset:is([data-is-earlier], :not(:has([aria-pressed=true])))");
// Ratings go one after the other, so that a correction arrives last.
let sending = Promise.resolve();
let sent = 0;
let status = "";
const SHORTCUTS = { e: ".evidence", n: "#next" };

function say(words) {
  status = words;
  const line = document.getElementById("saving");
  if (!line) return;
  line.textContent = words;
  line.className = words.startsWith("Not saved") ? "notice bad" : "quiet";
}

// Returns why it failed, or nothing.
async function post(url, options = {}) {
  try {
    const response = await fetch(url, { method: "POST", ...options });
    return response.ok ? "" : (await response.json()).detail;
  } catch {
    return "The portal did not answer.";
  }
}

// The next image does not wait for the storage. This says when the ratings are safe there.
async function awaitStorage() {
  const asOf = sent;
  say("Saving… Keep this page open until it says saved.");
  while ((await post("/api/v1/reviews/saved")) && asOf === sent) await new Promise((resume) => setTimeout(resume, 5000));
  if (asOf === sent) say("Saved.");
}

function send(sheet) {
  const number = ++sent;
  const chosen = [...sheet.querySelectorAll("[aria-pressed=true]")];
  const body = JSON.stringify(Object.fromEntries(chosen.map((button) => [button.parentElement.name, JSON.parse(button.value)])));
  say("Saving… Keep this page open until it says saved.");
  sending = sending.then(async () => {
    const headers = { "Content-Type": "application/json", Prefer: "respond-async" };
    const problem = await post(sheet.dataset.address, { headers, body });
    if (number !== sent) return;
    if (problem) {
      mark(chosen.at(-1).parentElement);
      return say(`Not saved. ${problem} Give the last answer again.`);
    }
    awaitStorage();
    // The reviewer may have taken an answer back meanwhile, or be correcting an earlier rating.
    if (nextQuestion(sheet)) return;
    delete sheet.dataset.isTouched;
    htmx.trigger(document.body, "saved");
  });
}

function mark(fieldset, chosen) {
  for (const button of fieldset.querySelectorAll("button")) button.ariaPressed = button === chosen;
  delete fieldset.dataset.isEarlier;
  fieldset.form.dataset.isTouched = true;
}

function choose(fieldset, chosen) {
  const image = fieldset.form.querySelector("img");
  if (!(image.complete && image.naturalWidth)) return;
  mark(fieldset, chosen);
  if (!unanswered(fieldset.form)) send(fieldset.form);
}

htmx.registerExtension("review", {
  // The next sheet must not replace one that is being corrected.
  htmx_after_request: (pane) => pane.id !== "pane-review" || !pane.querySelector(".sheet[data-is-touched]"),
});
document.addEventListener("htmx:after:settle", () => {
  if (status) say(status);
  else if (document.querySelector("#saving[data-has-ratings]")) awaitStorage();
});
document.addEventListener("click", ({ target }) => {
  const button = target.closest(".sheet fieldset button");
  if (button) choose(button.parentElement, button);
});
document.addEventListener("keydown", (event) => {
  const pane = document.getElementById("pane-review");
  if (!pane?.offsetParent || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Backspace") {
    const last = [...pane.querySelectorAll("fieldset:not([data-is-earlier]) [aria-pressed=true]")].at(-1);
    return last ? choose(last.parentElement) : pane.querySelector("#back")?.click();
  }
  const letter = event.key.toLowerCase();
  if (letter in SHORTCUTS) return pane.querySelector(SHORTCUTS[letter])?.click();
  nextQuestion(pane)
    ?.querySelector(`[data-letter="${CSS.escape(letter)}"]`)
    ?.click();
});
