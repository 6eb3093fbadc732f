// A form's fields go to its data-post route as JSON. A button may bring a route and a value of its own.
function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.value === "" ? null : Number(field.value);
  return "json" in field.dataset ? JSON.parse(field.value) : field.value;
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

element.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target, button = event.submitter, options = { ...form.dataset, ...button.dataset };
  if (options.confirm && !confirm(options.confirm)) return;
  const fields = [...form.elements].filter((field) => field.name && (field.type !== "submit" || field === button));
  const body = JSON.stringify(Object.fromEntries(fields.map((field) => [field.name, valueOf(field)])));
  button.disabled = true;
  try {
    const response = await fetch("/api/v1" + options.post, { method: "POST", headers: { "Content-Type": "application/json" }, body });
    const reply = await response.json();
    if (reply?.key) reveal(reply.key);
    else toast(response.ok ? "good" : "bad", response.ok ? reply?.message ?? options.done ?? "Done." : reply.detail);
    if (response.ok) form.reset(), trigger("submit");
  } catch {
    toast("bad", "The portal did not answer. Reload the page to see whether this went through.");
  }
  button.disabled = false;
});
