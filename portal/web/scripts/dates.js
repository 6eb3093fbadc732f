// A date is picked beside its time zone, and sent as one text: 2027-05-10 23:59 Europe/Zurich.
const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

function offerZones(select, zones) {
  const offered = new Set([...select.options].map((option) => option.value));
  select.append(...zones.filter((zone) => !offered.has(zone)).map((zone) => new Option(zone.replaceAll("_", " "), zone)));
}

// A page may have a hundred such lists, so each gets the world's zones only as it is used.
for (const type of ["pointerdown", "focusin"])
  document.addEventListener(type, ({ target }) => {
    if (target.matches("select[data-zone]")) offerZones(target, Intl.supportedValuesOf("timeZone"));
  });

function joinDate(date) {
  const picker = date.querySelector("[type=datetime-local]");
  // A picker leaves out a second of 0, and a deadline would then last to the end of its minute.
  const seconds = picker.step === "1" && picker.value.length === 16 ? ":00" : "";
  const time = picker.value.replace("T", " ") + seconds;
  date.querySelector("[name]").value = picker.value && `${time} ${date.querySelector("select").value}`;
}

document.addEventListener("submit", ({ target }) => target.querySelectorAll(".date").forEach(joinDate), { capture: true });

htmx.registerExtension("dates", {
  htmx_before_swap(_, { tasks }) {
    for (const select of tasks[0]?.fragment.querySelectorAll("select[data-zone]") ?? []) {
      offerZones(select, [OWN_ZONE]);
      for (const option of select.options) option.defaultSelected = option.value === (select.dataset.zone || OWN_ZONE);
    }
  },
  // An update would shorten the list while it is open.
  htmx_before_morph_node: (node) => !(node === document.activeElement && node.matches("select[data-zone]")),
});
