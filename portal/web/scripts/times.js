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

showLocalTimes(document);
window.htmx?.registerExtension("times", {
  htmx_before_swap(_, { tasks }) {
    if (tasks[0]) showLocalTimes(tasks[0].fragment);
  },
});
