"""HTML from templates. Jinja escapes everything, so users' text stays text."""

import json
import operator
import re
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from textwrap import shorten

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from evaluator.card import report as card_report
from evaluator.challenge.folder import PICTURE
from evaluator.challenge.rules import as_named, in_utc
from evaluator.ranking.figures import shade
from evaluator.ranking.trends import parameters_text
from portal.accounts.audit import readable
from portal.entrants import ENTRANTS
from portal.leaderboard.model import breakdowns
from portal.submissions.visibility import DECIMALS
from portal.web.dates import picked, with_local_times
from portal.web.wording import in_browser

_FOLDER = Path(__file__).parent
# In this order, since later rules refine earlier ones.
_STYLE_SHEETS = "base", "forms", "tables", "board", "submissions", "review", "admin"
STYLE = "".join((_FOLDER / f"html/styles/{name}.css").read_text("utf-8") for name in _STYLE_SHEETS)
# What a page outside Gradio needs. It is written into the page, so that it works in the archive too.
_PLAIN_SCRIPT = "".join((_FOLDER / f"scripts/{name}.js").read_text("utf-8") for name in ("sorting", "times"))


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def _size(megabytes: int) -> str:
    return f"{megabytes / 1000:g} GB" if megabytes >= 1000 else f"{megabytes} MB"


def _when(instant: datetime | str) -> str:
    return in_utc(datetime.fromisoformat(instant) if isinstance(instant, str) else instant)


def _local(instant: datetime | str) -> Markup:
    """In UTC, until the browser puts it in the reader's own zone."""
    moment = datetime.fromisoformat(instant) if isinstance(instant, str) else instant
    return Markup('<time datetime="{}">{}</time>').format(
        moment.isoformat(timespec="seconds"), in_utc(moment)
    )


def _as_given(instant: datetime | str, is_deadline: bool = False) -> str:
    """With the zone that the organizers named, in a form that they can edit."""
    moment = datetime.fromisoformat(instant) if isinstance(instant, str) else instant
    is_minute = as_named(moment) != moment if is_deadline else not as_named(moment).second
    text = moment.isoformat(" ", "minutes" if is_minute else "seconds")
    return f"{text[:-6]} UTC{text[-6:]}".removesuffix("+00:00")


def _span(span: timedelta) -> str:
    """Rounded down, so that nobody is promised time that they lack."""
    days, hours, minutes = span.days, span.seconds // 3600, span.seconds // 60 % 60
    if days:
        return f"{days} d {hours} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else "under a minute"


def _markdown(text: str, pictures: str = "/pictures/") -> Markup:
    """HTML in it stays text. A bare name is one of the challenge's own pictures."""
    parser = MarkdownIt("js-default")
    parser.add_render_rule("table_open", lambda *_: '<div class="wide" tabindex="0"><table>')
    parser.add_render_rule("table_close", lambda *_: "</table></div>")
    tokens = parser.parse(text)
    for image in (child for token in tokens for child in token.children or () if child.type == "image"):
        name = str(image.attrs["src"]).removeprefix("pictures/")
        if re.fullmatch(PICTURE, name):
            image.attrs["src"] = pictures + name
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _first_sentence(text: str) -> str:
    """Of the first paragraph of a Markdown text, without its markup."""
    tokens = MarkdownIt("js-default").parse(text)
    paragraphs = (inline for before, inline in pairwise(tokens) if before.type == "paragraph_open")
    for paragraph in paragraphs:
        pieces = (child for child in paragraph.children or () if child.type != "image")
        words = "".join(" " if child.type.endswith("break") else child.content for child in pieces).strip()
        if words:
            return shorten(re.split(r"(?<=[a-z0-9)]{2}[.!?])\s+(?=[A-Z])", words)[0], 200, placeholder="…")
    return ""


_templates = Environment(
    loader=ChoiceLoader([PackageLoader("portal.web", "html"), card_report.TEMPLATES]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=in_browser,
)
_templates.filters.update(
    as_json=partial(json.dumps, ensure_ascii=False),
    duration=_duration,
    size=_size,
    when=_when,
    local=_local,
    as_given=_as_given,
    picked=picked,
    with_local_times=with_local_times,
    span=_span,
    score=lambda value: "–" if value is None else f"{value:.{DECIMALS}f}",  # noqa: RUF001
    count="{:,}".format,
    markdown=_markdown,
    first_sentence=_first_sentence,
    readable=readable,
    parameters=parameters_text,
)


_templates.tests["contains"] = operator.contains
_templates.globals.update(
    card_report.GLOBALS,
    breakdowns=breakdowns,
    entrants=ENTRANTS,
    shade=shade,
    zip=zip,
    style=Markup(STYLE),
    plain_script=Markup(_PLAIN_SCRIPT),
)


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)


def notice(tone: str, text: object) -> str:
    """`tone` is good, info, warning or bad."""
    return render("notice.html", tone=tone, text=str(text))
