// Sent to our own route: Gradio's upload would take files from anyone, and serve them to anyone.
element.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target, file = form.querySelector("input").files[0];
  const show = (tone, text) =>
    Object.assign(form.querySelector("p"), { hidden: false, className: "notice " + tone, textContent: text });
  show("info", "Checking " + file.name + "…");
  try {
    const url = "/api/v1/tasks/" + form.dataset.task + "/run-files?name=" + encodeURIComponent(file.name);
    const response = await fetch(url, { method: "POST", body: file });
    const reply = await response.json();
    if (!response.ok) show("bad", reply.detail + " This did not use a run.");
    else if (reply.is_new_run) show("good", "Accepted as submission " + reply.submission + ".");
    else show("info", "These predictions are already submission " + reply.submission + ". Nothing was added.");
  } catch {
    show("bad", "The upload did not go through. Check the file's size, and try again.");
  }
});
