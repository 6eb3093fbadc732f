// Forms post JSON to the API, so that the page and the API cannot differ in their rules.
function read(field) {
  if (field.type === "checkbox") return field.hasAttribute("value") ? (field.checked ? field.value : "") : field.checked;
  if (field.value.trim() === "" && (field.type === "number" || "optional" in field.dataset)) return null;
  if (field.type === "number") return Number(field.value);
  if ("lines" in field.dataset) return field.value.match(/\S(.*\S)?/g) ?? [];
  if ("numbers" in field.dataset) return (field.value.match(/\d+/g) ?? []).map(Number);
  return "json" in field.dataset ? JSON.parse(field.value) : field.value;
}

// Each data-row is one element of a list, unless it is empty or ticked for removal.
function keptRows(form) {
  const isFilled = (row) => [...row.querySelectorAll("input:not([type=checkbox]), textarea")].some((field) => field.value.trim());
  return [...form.querySelectorAll("[data-row]")].filter((row) => isFilled(row) && !row.querySelector("[data-removes]:checked"));
}

// The name "value.a" nests, and the ticks that are named "metrics[]" make a list.
function bodyOf(scope, button) {
  const body = {};
  for (const field of scope.querySelectorAll("[name]")) {
    if ((field.type === "submit" && field !== button) || (field.closest("[data-row]") ?? scope) !== scope) continue;
    if (field.type === "radio" && !field.checked) continue;
    if (field.name.endsWith("[]")) {
      const name = field.name.slice(0, -2);
      body[name] = [...(body[name] ?? []), ...(field.checked ? [field.value] : [])];
      continue;
    }
    const [outer, inner] = field.name.split(".");
    body[outer] = inner ? { ...body[outer], [inner]: read(field) } : read(field);
  }
  const list = scope.querySelector("[data-row]")?.dataset.row;
  if (list) body[list] = keptRows(scope).map((row) => bodyOf(row));
  return body;
}

function toast(tone, text, key = "") {
  const box = document.getElementById("toast");
  Object.assign(box.querySelector("input"), { value: key, hidden: !key });
  box.querySelector("p").textContent = window.withLocalTimes(text);
  box.dataset.tone = text && tone;
  if (key) box.querySelector("input").select();
  clearTimeout(box.timer);
  if (tone === "good") box.timer = setTimeout(toast, 5000, "", "");
}

// A browser refuses to read a chosen file once it has changed. Through a handle it reads the new content.
document.addEventListener("click", async (event) => {
  const input = event.target;
  if (input.matches("#toast :is(button, p)")) toast("", "");
  if (!input.matches(".mv [type=file]:not([multiple], [accept])") || !window.showOpenFilePicker || top !== self) return;
  event.preventDefault();
  const [handle] = await showOpenFilePicker().catch(() => []);
  if (!handle) return;
  const chosen = new DataTransfer();
  chosen.items.add(Object.assign(await handle.getFile(), { handle }));
  input.files = chosen.files;
});

async function sendFile(url, fields, chosen) {
  const body = (await chosen.handle?.getFile()) ?? chosen;
  const detail = `${chosen.name} has changed, and this browser needs you to choose it again.`;
  const start = body.slice(0, 1).arrayBuffer();
  if (!(await start.catch(() => null))) return Response.json({ detail }, { status: 400 });
  return fetch(`${url}?${new URLSearchParams({ ...fields, name: body.name })}`, { method: "POST", body });
}

// The reply says how much has arrived, so a file that is chosen again goes on from there.
async function sendInParts(url, files) {
  const isArchive = (file) => /\.(zip|tar|tgz|tar\.gz)$/i.test(file.name);
  let response;
  for (const file of files.sort((one, other) => isArchive(one) - isArchive(other)))
    for (let offset = 0, length = 0; !length || offset < file.size; length = 8 << 20) {
      toast("info", `Sending ${file.name}: ${Math.floor((100 * offset) / (file.size || 1))}%`);
      const query = new URLSearchParams({ name: file.name, size: file.size, stamp: file.lastModified, offset });
      response = await fetch(`${url}?${query}`, { method: "POST", body: file.slice(offset, offset + length) });
      if (!response.ok) return response;
      offset = await response.clone().json();
    }
  return response;
}

// The second click of a double click would act again, or on whatever has taken the button's place.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest(".mv button:not(.sorts)")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

// A request keeps its key until it is answered, and for a second more, so that a repeat does nothing.
const lastRequests = new WeakMap();
async function sendOnce(form, url, headers, body) {
  let last = lastRequests.get(form);
  if (!last || last.request !== url + body || Date.now() > last.keepUntil) {
    last = { request: url + body, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    lastRequests.set(form, last);
  }
  last.keepUntil = Infinity;
  const own = { ...headers, "Content-Type": "application/json", "Idempotency-Key": last.key };
  const response = await fetch(url, { method: "POST", headers: own, body });
  if (response.status < 500) last.keepUntil = Date.now() + 1000;
  return response;
}

// A refusal for one of these reasons is a question, and the field is how the request says yes.
const QUESTIONS = {
  failed_before: { field: "again", text: "Submit it again, and use a run?" },
  released: { field: "after_release", text: "Allow that?" },
  costs: { field: "accepts_cost", text: "Go on?" },
};
async function sendFields(form, url, headers, fields) {
  const response = await sendOnce(form, url, headers, JSON.stringify(fields));
  if (response.status !== 409) return response;
  const { reason, detail } = await response.clone().json();
  if (!confirm(`${detail} ${QUESTIONS[reason].text}`)) return response;
  return sendOnce(form, url, headers, JSON.stringify({ ...fields, [QUESTIONS[reason].field]: true }));
}

// On a slow link a person types on while the form is being sent. That is not saved yet, so it stays.
const lateEdits = new WeakMap();
document.addEventListener("input", ({ target }) => lateEdits.get(target.form)?.add(target));
function resetExceptLateEdits(form) {
  const restorers = [...lateEdits.get(form)].map(restorerOf);
  form.reset();
  for (const restore of restorers) restore();
}

function restorerOf(field) {
  const { value, checked, selectionStart, selectionEnd } = field;
  const chosen = new DataTransfer();
  for (const file of field.files ?? []) chosen.items.add(file);
  return () => {
    if (field.type === "file") field.files = chosen.files;
    else if (field.matches("[type=checkbox], [type=radio]")) field.checked = checked;
    else field.value = value;
    if (typeof selectionStart === "number") field.setSelectionRange(selectionStart, selectionEnd);
    field.dispatchEvent(new Event("input", { bubbles: true }));
  };
}

htmx.registerExtension("forms", {
  htmx_config_request(source, { ctx }) {
    const { method, form, submitter = source, headers } = ctx.request;
    if (method !== "POST" || !form) return true;
    const unnamed = keptRows(form).find((row) => !row.querySelector("input").value.trim());
    if (unnamed) {
      toast("bad", unnamed.dataset.unnamed);
      unnamed.querySelector("input").focus();
      return false;
    }
    lateEdits.set(form, new Set());
    ctx.options = { ...form.dataset, ...submitter?.dataset };
    const fields = ctx.options.body ? JSON.parse(ctx.options.body) : bodyOf(form, submitter);
    const input = ctx.options.body ? null : form.querySelector("[type=file]");
    if (input) ctx.fetch = (url) => (input.multiple ? sendInParts(url, [...input.files]) : sendFile(url, fields, input.files[0]));
    else ctx.fetch = (url) => sendFields(form, url, headers, fields);
    return !ctx.options.confirm || confirm(ctx.options.confirm);
  },
  htmx_error(_, { ctx }) {
    if (ctx?.options) toast("bad", "The portal did not answer. Reload the page to see whether this went through.");
  },
  htmx_after_request(_, { ctx: { options, request, response, text } }) {
    if (!options) return true;
    const reply = JSON.parse(text);
    if (response.status >= 400) toast("bad", `${reply.detail} ${options.refused ?? ""}`);
    else if ("reopens" in options) {
      toast("info", "Saved. The portal is taking it up, and this page then reloads.");
      // The page stays in use until the portal answers again, so drafts are taken as it is left.
      const detail = { saved: request.form, late: lateEdits.get(request.form) };
      addEventListener("pagehide", () => document.dispatchEvent(new CustomEvent("reopening", { detail })));
      setTimeout(() => location.replace("?tab=admin&part=set-up"), 1500);
    } else {
      const done = reply?.message ?? (reply?.is_new_run === false ? options.known : options.done) ?? "Done.";
      if (reply?.key) toast("info", "Copy your key now. It is not shown again.", reply.key);
      else toast("good", done.replace("{}", reply?.submission));
      if (!("keeps" in options)) resetExceptLateEdits(request.form);
      htmx.trigger(document.body, "saved");
    }
    return false;
  },
});
