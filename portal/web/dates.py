"""Times in a picker as the organizers named them, and in a sentence as the reader's own."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from markupsafe import Markup, escape

from evaluator.challenge.config import FILE_NAME
from evaluator.challenge.folder import Challenge
from evaluator.challenge.rules import as_named, parse_moment
from portal.web.wording import worded

_IN_NAMED_ZONE = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:]+ +([A-Za-z]+/[\w/+-]+)")
_IN_UTC = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC(?![+-])")
_ZONES_BY_OFFSET = {timedelta(0): "UTC", timedelta(hours=-12): "AoE"}


class Picked(NamedTuple):
    # As a browser's picker writes it: 2027-05-10T23:59.
    time: str
    zone: str


def named_zones(challenge: Challenge) -> dict[str, str]:
    """By time. The rules keep only an offset, which would be wrong for a date that is moved into summer."""
    zones = {}
    for found in _IN_NAMED_ZONE.finditer((challenge.folder / FILE_NAME).read_text("utf-8-sig")):
        with suppress(ValueError):
            zones[parse_moment(found[0]).isoformat(timespec="minutes")] = found[1]
    return zones


def picked(moment: datetime | None, zones: dict[str, str], is_deadline: bool) -> Picked:
    if moment is None:
        return Picked("", "")
    # A deadline that names no second lasts to the end of its minute, so one at second 0 must name it.
    is_minute = as_named(moment) != moment if is_deadline else not moment.second
    text = moment.isoformat(timespec="minutes" if is_minute else "seconds")
    by_offset = _ZONES_BY_OFFSET.get(moment.utcoffset() or timedelta(0), f"UTC{text[-6:]}")
    return Picked(text[:-6], zones.get(moment.isoformat(timespec="minutes"), by_offset))


def with_local_times(text: str) -> Markup:
    """Marks each time that `in_utc` has written, so that the browser shows it in the reader's zone."""

    def marked(found: re.Match[str]) -> str:
        try:
            return f'<time datetime="{parse_moment(found[0]).isoformat()}">{found[0]}</time>'
        except ValueError:
            return found[0]

    return Markup(_IN_UTC.sub(marked, escape(worded(text))))
