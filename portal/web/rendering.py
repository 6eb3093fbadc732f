"""HTML from templates. Jinja escapes everything, so users' text stays text."""

from datetime import UTC, datetime, timedelta

from jinja2 import Environment, PackageLoader, StrictUndefined

from evaluator.ranking.figures import shade
from portal.leaderboard.model import breakdowns
from portal.submissions.visibility import DECIMALS


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def _size(megabytes: int) -> str:
    return f"{megabytes / 1000:g} GB" if megabytes >= 1000 else f"{megabytes} MB"


def _when(instant: datetime | str) -> str:
    moment = datetime.fromisoformat(instant) if isinstance(instant, str) else instant
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _as_given(instant: datetime | str) -> str:
    """With the zone that the organizers named, in a form that they can edit."""
    moment = datetime.fromisoformat(instant) if isinstance(instant, str) else instant
    text = moment.isoformat(" ", "seconds" if moment.second else "minutes")
    return f"{text[:-6]} UTC{text[-6:]}".removesuffix("+00:00")


def _span(span: timedelta) -> str:
    """Rounded down, so that nobody is promised time that they lack."""
    days, hours, minutes = span.days, span.seconds // 3600, span.seconds // 60 % 60
    if days:
        return f"{days} d {hours} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else "under a minute"


_templates = Environment(
    loader=PackageLoader("portal.web", "html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    duration=_duration,
    size=_size,
    when=_when,
    as_given=_as_given,
    span=_span,
    score=lambda value: "–" if value is None else f"{value:.{DECIMALS}f}",  # noqa: RUF001
    count="{:,}".format,
)


_templates.globals.update(breakdowns=breakdowns, shade=shade, zip=zip)


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)


def notice(tone: str, text: object) -> str:
    """`tone` is good, info, warning or bad."""
    return render("notice.html", tone=tone, text=str(text))
