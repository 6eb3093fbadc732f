// A form's fields go to its data-post route as JSON. A button may bring a route and a value of its own.
function valueOf(field) {
  if (field.type === "checkbox") return field.hasAttribute("value") ? (field.checked ? field.value : "") : field.checked;
  if (field.value.trim() === "" && (field.type === "number" || "optional" in field.dataset)) return null;
  if (field.type === "number") return Number(field.value);
  if ("lines" in field.dataset) return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
  return "json" in field.dataset ? JSON.parse(field.value) : field.value;
}

// The name "value.a" nests, and each filled-in data-row is one element of a list.
function bodyOf(scope, button) {
  const body = {};
  for (const field of scope.querySelectorAll("[name]")) {
    if ((field.type === "submit" && field !== button) || (field.closest("[data-row]") ?? scope) !== scope) continue;
    const [outer, inner] = field.name.split(".");
    body[outer] = inner ? { ...body[outer], [inner]: valueOf(field) } : valueOf(field);
  }
  for (const row of scope.querySelectorAll("[data-row]"))
    (body[row.dataset.row] ??= []).push(...(row.querySelector("input").value.trim() ? [bodyOf(row)] : []));
  return body;
}

function requestOf(form, button, options) {
  const body = options.body ? JSON.parse(options.body) : bodyOf(form, button), file = form.querySelector("[type=file]")?.files[0];
  if (file && !options.body) return ["?" + new URLSearchParams({ ...body, name: file.name }), { body: file }];
  return ["", { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } }];
}

function toast(tone, text) {
  document.getElementById("toast")?.remove();
  const box = Object.assign(document.createElement("div"), { id: "toast", className: "mv" });
  box.append(Object.assign(document.createElement("p"), { className: "notice " + tone, textContent: text, role: "status" }));
  box.onclick = () => box.remove();
  element.closest(".contain").append(box);
  if (tone === "good") setTimeout(() => box.remove(), 5000);
}

function reveal(key) {
  toast("info", "Copy your key now. It is not shown again: ");
  const field = Object.assign(document.createElement("input"), { value: key, readOnly: true, ariaLabel: "Your key", size: 50 });
  field.onclick = (event) => event.stopPropagation();
  document.querySelector("#toast p").append(field, Object.assign(document.createElement("button"), { className: "action", textContent: "Close" }));
  field.select();
}

// The reply says how much has arrived, so a file that is chosen again goes on from there.
async function sendInParts(url, form) {
  const files = [...form.querySelector("[type=file]").files], isArchive = (file) => /\.(zip|tar|tgz|tar\.gz)$/i.test(file.name);
  let response;
  for (const file of files.sort((one, other) => isArchive(one) - isArchive(other)))
    for (let offset = 0, length = 0; !length || offset < file.size; length = 8 << 20) {
      toast("info", "Sending " + file.name + ": " + Math.floor((100 * offset) / (file.size || 1)) + "%");
      const query = new URLSearchParams({ name: file.name, size: file.size, stamp: file.lastModified, offset });
      response = await fetch(url + "?" + query, { method: "POST", body: file.slice(offset, offset + length) });
      if (!response.ok) return response;
      offset = await response.clone().json();
    }
  return response;
}

function reloadSoon() {
  toast("info", "Saved. The portal is taking it up, and this page then reloads.");
  location.hash = "set-up";
  setTimeout(() => location.reload(), 1500);
}

element.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target, button = event.submitter, options = { ...form.dataset, ...button.dataset };
  if (options.confirm && !confirm(options.confirm)) return;
  const [query, request] = requestOf(form, button, options), url = "/api/v1" + options.post;
  button.disabled = true;
  try {
    const response = await ("parts" in options ? sendInParts(url, form) : fetch(url + query, { method: "POST", ...request }));
    const reply = await response.json();
    if (response.ok && "reopens" in options) return reloadSoon();
    if (reply?.key) reveal(reply.key);
    else toast(response.ok ? "good" : "bad", response.ok ? reply?.message ?? options.done ?? "Done." : reply.detail);
    if (response.ok) {
      for (const details of element.querySelectorAll("details")) details.open = false;
      if (!("keeps" in options)) form.reset();
      trigger("submit");
    }
  } catch {
    toast("bad", "The portal did not answer. Reload the page to see whether this went through.");
  }
  button.disabled = false;
});

// A refresh would close these.
const opened = new Set();
element.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.closest("[data-live]");
  if (details) opened[details.open ? "delete" : "add"](details.dataset.live);
});
new MutationObserver(() => {
  for (const details of element.querySelectorAll("[data-live]:not([open])")) if (opened.has(details.dataset.live)) details.open = true;
}).observe(element, { subtree: true, childList: true, attributeFilter: ["open"] });
