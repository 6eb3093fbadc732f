"""HTML from templates. Jinja escapes everything, so users' text stays text."""

from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from portal.results.visibility import DECIMALS


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def _size(megabytes: int) -> str:
    return f"{megabytes / 1000:g} GB" if megabytes >= 1000 else f"{megabytes} MB"


def _when(instant: datetime) -> str:
    return f"{instant.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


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
    score=lambda value: "–" if value is None else f"{value:.{DECIMALS}f}",  # noqa: RUF001
    count="{:,}".format,
)


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)


def notice(tone: str, text: object) -> str:
    """`tone` is good, info, warning or bad."""
    return render("notice.html", tone=tone, text=str(text))
