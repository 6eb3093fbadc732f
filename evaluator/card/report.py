"""A card and the mistakes, as one HTML file that needs nothing else."""

import base64
import io
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from evaluator.answering.scans import Pictures, tiled
from evaluator.card import words
from evaluator.card.mistakes import Mistakes
from evaluator.card.model import Card, ReviewedRow
from evaluator.errors import InputError
from evaluator.paths import write_whole
from evaluator.perturbing.names import in_words

# The portal's pages use the same macros.
TEMPLATES = PackageLoader("evaluator.card", "html")
GLOBALS = {"words": words, "change_in_words": in_words}
_MOST_PICTURES, _PICTURE_SIDE = 200, 240
_VERDICTS = re.compile(r'<script id="verdicts" type="application/json">(.*?)</script>', re.DOTALL)
_html = Environment(
    loader=TEMPLATES, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_html.globals.update(GLOBALS)


def require_replaceable(path: Path) -> None:
    if path.is_dir() or (path.exists() and not _VERDICTS.search(path.read_text("utf-8", errors="replace"))):
        raise InputError(f"{path} exists, and is no report of ours. Name another file.")


def write_report(
    path: Path,
    *,
    title: str,
    scores: dict[str, float],
    card: Card | None,
    rows: Sequence[ReviewedRow],
    pictures_of: Callable[[str], Pictures],
) -> Mistakes:
    """A report that it replaces is the earlier run. `pictures_of` takes a row's key."""
    require_replaceable(path)
    found = _VERDICTS.search(path.read_text("utf-8", errors="replace")) if path.exists() else None
    mistakes = Mistakes(rows, json.loads(found[1]) if found else {})
    shown = [*mistakes.wrong[:_MOST_PICTURES], *mistakes.mended[:_MOST_PICTURES]]
    page = _html.get_template("report.html").render(
        title=title,
        scores=scores,
        card=card,
        mistakes=mistakes,
        most=_MOST_PICTURES,
        pictures={row.key: _data_url(pictures_of(row.key)) for row in shown},
        verdicts={row.key: row.is_right for row in rows},
    )
    write_whole(path, page.encode(errors="replace"))
    return mistakes


def thumbnail(pictures: Pictures) -> bytes:
    """As a JPEG."""
    picture, file = tiled(pictures).copy(), io.BytesIO()
    picture.thumbnail((2 * _PICTURE_SIDE, 2 * _PICTURE_SIDE), Image.Resampling.LANCZOS)
    picture.save(file, "JPEG", quality=85)
    return file.getvalue()


def _data_url(pictures: Pictures) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(thumbnail(pictures)).decode()}" if pictures else ""
