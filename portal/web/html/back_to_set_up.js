async () => {
  // A change of the challenge reloads the page.
  if (location.hash !== "#set-up") return;
  history.replaceState(null, "", location.pathname);
  for (const name of ["Admin", "Set-up"]) {
    const find = () => [...document.querySelectorAll("[role=tab]")].find((tab) => tab.textContent.trim() === name);
    for (let tries = 0; tries < 50 && !find(); tries++) await new Promise((resume) => setTimeout(resume, 100));
    find()?.click();
  }
}
