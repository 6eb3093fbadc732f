const part = (name) => element.querySelector('[data-part="' + name + '"]');
const questions = () => [...element.querySelectorAll("fieldset")];
const address = () => "/api/v1/reviews/" + sheet.review + "/images/" + sheet.position;
const earlier = [];
let sheet, verdict = {}, ready = false, unsaved = 0;

function say(text) {
  Object.assign(part("notice"), { hidden: !text, textContent: text });
}

function mark() {
  const current = questions().find((question) => !(question.dataset.name in verdict));
  for (const question of questions()) {
    question.classList.toggle("current", question === current);
    for (const button of question.querySelectorAll("button"))
      button.ariaPressed = button.dataset.value === String(verdict[question.dataset.name]);
  }
  return current;
}

function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fieldset(scale) {
  const choices = scale.is_yes_or_no ? [[scale.high, true], [scale.low, false]] : [1, 2, 3, 4, 5].map((value) => [String(value), value]);
  const buttons = choices.map(([words, value]) => {
    const button = make("button", { className: "action" }, scale.is_yes_or_no ? make("u", {}, words[0]) : words[0], words.slice(1));
    Object.assign(button.dataset, { key: words[0].toLowerCase(), value });
    return button;
  });
  const ends = scale.is_yes_or_no ? "" : make("small", { className: "quiet" }, "1: " + scale.low + ". 5: " + scale.high + ".");
  const made = make("fieldset", {}, make("legend", {}, scale.question), ...buttons, ends);
  made.dataset.name = scale.name;
  return made;
}

function show(next) {
  if (next.review !== sheet?.review) part("scales").replaceChildren(...next.scales.map(fieldset));
  sheet = next, verdict = {}, ready = false;
  part("sheet").hidden = sheet.position === null;
  part("back").hidden = !earlier.length;
  say(sheet.position === null ? "All " + sheet.total + " images are rated. Thank you." : "");
  if (sheet.position === null) return;
  // No key counts until the image is there, or it would rate the one before.
  part("image").onload = () => { ready = true; part("sheet").dataset.ready = sheet.position; };
  part("image").onerror = () => say("The image did not load. Reload the page to go on.");
  part("image").src = address();
  part("count").textContent = "Image " + (sheet.position + 1) + " of " + sheet.total;
  part("prompt").textContent = sheet.prompt;
  part("texts").replaceChildren(...Object.entries(sheet.texts).flatMap(([heading, text]) => [make("dt", {}, heading), make("dd", {}, text)]));
  Object.assign(part("progress"), { max: sheet.total, value: sheet.rated });
  mark();
}

async function ask(url, options) {
  const response = await fetch(url, options).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (response?.ok) return reply;
  part("saved").textContent = "";
  say(reply?.detail ?? "The portal did not answer, so this was not saved. Give the last answer again.");
}

async function choose(button) {
  if (!ready) return;
  verdict[button.parentElement.dataset.name] = JSON.parse(button.dataset.value);
  if (mark()) return;
  ready = false;
  const next = await ask(address(), { method: "POST", headers: { "Content-Type": "application/json", Prefer: "respond-async" }, body: JSON.stringify(verdict) });
  if (next) earlier.push(sheet), show(next), save();
  else ready = true, delete verdict[sheet.scales.at(-1).name], mark();
}

// The next image does not wait for the storage, so this says when the ratings are safe.
async function save() {
  if (unsaved++) return;
  part("saved").textContent = "Saving… Keep this page open until it says saved.";
  while (unsaved) {
    const sent = unsaved, reply = await fetch("/api/v1/reviews/saved", { method: "POST" }).catch(() => null);
    if (reply?.status === 403) return unsaved = 0, part("saved").textContent = "";
    if (reply?.ok) unsaved -= sent;
    else await new Promise((resume) => setTimeout(resume, 5000));
  }
  part("saved").textContent = part("notice").hidden || sheet.position === null ? "Saved." : "";
}

function back() {
  if (Object.keys(verdict).length) verdict = {}, mark();
  else if (earlier.length) show(earlier.pop());
}

element.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button) button === part("back") ? back() : choose(button);
});
document.addEventListener("keydown", (event) => {
  if (!element.offsetParent || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Backspace") return back();
  const button = [...(mark()?.querySelectorAll("button") ?? [])].find((one) => one.dataset.key === event.key.toLowerCase());
  if (button) choose(button);
});
new IntersectionObserver(async ([seen]) => {
  const next = seen.isIntersecting && await ask("/api/v1/reviews/next");
  if (next) show(next);
}).observe(element);
