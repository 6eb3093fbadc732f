// Forms post JSON to the API, so that the page and the API cannot differ in their rules.
function read(field) {
  if (field.type === "checkbox") return field.hasAttribute("value") ? (field.checked ? field.value : "") : field.checked;
  if (field.value.trim() === "" && (field.type === "number" || "optional" in field.dataset)) return null;
  if (field.type === "number") return Number(field.value);
  if ("lines" in field.dataset) return field.value.match(/\S(.*\S)?/g) ?? [];
  return "json" in field.dataset ? JSON.parse(field.value) : field.value;
}

// The name "value.a" nests, and each filled-in data-row is one element of a list.
function bodyOf(scope, button) {
  const body = {};
  for (const field of scope.querySelectorAll("[name]")) {
    if ((field.type === "submit" && field !== button) || (field.closest("[data-row]") ?? scope) !== scope) continue;
    const [outer, inner] = field.name.split(".");
    body[outer] = inner ? { ...body[outer], [inner]: read(field) } : read(field);
  }
  const rows = [...scope.querySelectorAll("[data-row]")];
  if (rows.length) body[rows[0].dataset.row] = rows.filter((row) => row.querySelector("input").value.trim()).map((row) => bodyOf(row));
  return body;
}

function toast(tone, text, key = "") {
  const box = document.getElementById("toast");
  Object.assign(box.querySelector("input"), { value: key, hidden: !key });
  box.querySelector("p").textContent = text;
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

htmx.registerExtension("forms", {
  htmx_config_request(source, { ctx }) {
    const { method, form, submitter = source, headers } = ctx.request;
    if (method !== "POST" || !form) return true;
    ctx.options = { ...form.dataset, ...submitter?.dataset };
    const fields = ctx.options.body ? JSON.parse(ctx.options.body) : bodyOf(form, submitter);
    const input = ctx.options.body ? null : form.querySelector("[type=file]");
    if (input) ctx.fetch = (url) => (input.multiple ? sendInParts(url, [...input.files]) : sendFile(url, fields, input.files[0]));
    else
      ctx.fetch = (url) =>
        fetch(url, { method, headers: { ...headers, "Content-Type": "application/json" }, body: JSON.stringify(fields) });
    return !ctx.options.confirm || confirm(ctx.options.confirm);
  },
  htmx_error(_, { ctx }) {
    if (ctx?.options) toast("bad", "The portal did not answer. Reload the page to see whether this went through.");
  },
  htmx_after_request(_, { ctx: { options, request, response, text } }) {
    if (!options) return true;
    const reply = JSON.parse(text);
    if (reply?.reason === "failed_before" && confirm(`${reply.detail} Submit it again, and use a run?`)) {
      request.form.again.value = true;
      setTimeout(() => request.form.requestSubmit());
    } else if (response.status >= 400) toast("bad", `${reply.detail} ${options.refused ?? ""}`);
    else if ("reopens" in options) {
      toast("info", "Saved. The portal is taking it up, and this page then reloads.");
      setTimeout(() => location.replace("?tab=set-up"), 1500);
    } else {
      const done = reply?.message ?? (reply?.is_new_run === false ? options.known : options.done) ?? "Done.";
      if (reply?.key) toast("info", "Copy your key now. It is not shown again.", reply.key);
      else toast("good", done.replace("{}", reply?.submission));
      if (!("keeps" in options)) request.form.reset();
      htmx.trigger(document.body, "saved");
    }
    return false;
  },
});
