"""Signs that a script which passed on the sample may not pass on the hidden rows. None is proof."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from evaluator.kinds import KINDS
from evaluator.running.job import Job

# The source is untrusted, so it is never parsed, and these bound the work of the patterns.
_MOST_LINES, _LINE_LENGTH, _MOST_MATCHES = 2000, 200, 200
_ROWS = r"(?:rows|data|dataset|ds|df|samples|items|examples|records|lines|questions|prompts|predictions)"
_CUT = re.compile(
    rf"(?:{_ROWS}(?:\(\))?|\.iloc| in .*[\])])\[0?: ?(\w+)\]"
    r"|(?:\.select\(range\(|\.head\(|\.take\(|islice\(.*, ?|nrows ?= ?)(\w+)\)"
    r"|\bif (?:i|n|idx|index|count|len\(\w+\)) ?[>=]=? ?(\w+):\s*break"
)
_RANGE = re.compile(r"\brange\((?:0, ?)?(\w+)[,)]")
_BATCHES = re.compile(
    rf"(?i){_ROWS}\) ?// ?\w|// ?(?:\w*batch|bs\b)|drop_last ?= ?True|zip\(\*\[iter"
    r"|range\(0, ?len\(\w+\) ?- ?\w|(?:len\(\w+\) ?[>=]=|%) ?(?:\w*batch|bs\b)|len\(\w*batch\w*\) ?[<>=!]"
)
_KEYED = (
    r"""\[\w+\[{0}\]\] ?=[^=]|\{{ ?\w+\[{0}\] ?(?::|for )|\[{0}\] (?:not )?in \w*(?:seen|done)"""
    r"""|(?:setdefault|add)\(\w+\[{0}\]|(?:drop_duplicates|groupby|set_index)\((?:subset ?= ?)?\[?{0}"""
)
_BY_IMAGE = re.compile(
    _KEYED.format("""["'](?:img_id|file_name)["']""")
    + r"""|\bint\([^,\n]*(?:img_id|file_name)|["']images["']\)?(?:\)|\.glob|\.iterdir)|["']images/\*"""
)
_BY_QUESTION = re.compile(_KEYED.format("""["']question["']"""))
_GIVES_UP = re.compile(
    r"(?m)^( *)except\b.*:(?:\n\1 ++(?!.*append).*+){0,3}?\s++"
    r"""(continue|(?:answer|pred|prediction) ?= ?(?:None|\w+\.nan|float\(.nan.\)))$"""
)


class Doubt(NamedTuple):
    words: str
    # The fewest rows that would show it.
    rows: int
    # Whether it matters only where an image or a question repeats, which the hidden rows need not do.
    repeats: str = ""
    is_of_batches: bool = False


def own_code(source: str, job: Job) -> str:
    """Line for line, without comments, and without what the portal replaces in an official template."""
    if job.redirected_datasets:
        source = source.replace(".select(range(1500))", "")
        if KINDS[job.kind].writes_images:
            source = re.split(r"(?m)^#.*DO NOT EDIT", source, maxsplit=1)[0]
    lines = source.split("\n")[:_MOST_LINES]
    return "\n".join(line[:_LINE_LENGTH].partition("#")[0].rstrip() for line in lines)


def doubts(code: str, job: Job, sample: Sequence[Mapping[str, Any]]) -> Iterator[Doubt]:
    rows, constants = len(sample), dict(re.findall(r"(?m)^ *(\w+)(?:: int)? ?= ?(\d[\d_]*)$", code))
    for found in islice(chain(_CUT.finditer(code), _RANGE.finditer(code)), _MOST_MATCHES):
        name = found[found.lastindex or 0]
        number = str(constants.get(name, name)).replace("_", "")
        count = int(number) if number.isdecimal() and len(number) < 10 else 0
        # Loops count many things, so only the sample's own number is a sign.
        if count == rows or (found.re is _CUT and rows < count < job.hidden.rows):
            yield Doubt(f"{_line(found)} may stop at {count:,} rows.", count + 1)
    if batches := _BATCHES.search(code):
        yield Doubt(f"{_line(batches)} may drop a last batch that is not full.", rows + 1, is_of_batches=True)
    for column, noun, pattern in (("img_id", "image", _BY_IMAGE), ("question", "question", _BY_QUESTION)):
        # A sample that has repeats has already tried this.
        is_untried = "question" in sample[0] and len({row[column] for row in sample}) == rows
        if is_untried and (keyed := pattern.search(code)):
            yield Doubt(f"{_line(keyed)} may take each {noun} to have one row.", rows + 1, repeats=column)


def giving_up_warning(code: str) -> str | None:
    if not (found := _GIVES_UP.search(code)):
        return None
    return (
        f"{_line(found)} catches an error and goes on with no answer. If that happens on one hidden row, "
        'the whole run fails. Give such a row some text, such as "unknown".'
    )


def _line(found: re.Match[str]) -> str:
    number = found.string.count("\n", 0, found.start()) + 1
    return f"Line {number} of the script"
