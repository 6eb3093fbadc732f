// A time is shown in the reader's own zone, with UTC as its title.
const LOCAL_TIME = new Intl.DateTimeFormat("en-GB", {
  day: "numeric",
  month: "short",
  year: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  timeZoneName: "short",
});

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.title = time.textContent;
    time.textContent = LOCAL_TIME.format(new Date(time.dateTime));
  }
}

// For a sentence that comes as plain text.
window.withLocalTimes = (text) =>
  text.replace(/(\d{4}-\d\d-\d\d) (\d\d:\d\d) UTC(?![+-])/g, (whole, day, time) => {
    const moment = Date.parse(`${day}T${time}Z`);
    return Number.isNaN(moment) ? whole : LOCAL_TIME.format(moment);
  });

showLocalTimes(document);
window.htmx?.registerExtension("times", {
  htmx_before_swap(_, { tasks }) {
    if (tasks[0]) showLocalTimes(tasks[0].fragment);
  },
});
