"""Requirements that were pasted from a README, with its Markdown."""

import re
from itertools import pairwise

_DECORATION = re.compile(r"\A(?:[-*+]|\d+\.)\s+|`|\*\*")
COMMAND = re.compile(r"[!%$]? ?(?:[A-Z_]+=\S+ )*(?:python[\d.]* -m |uv )?pip3? install ")
# A sentence, a heading or a rule. A mistyped pin, or a row of names, is left for the installer to report.
_PROSE = re.compile(
    r"[A-Z][\w,.'()-]*( [a-z][\w,.'()-]*)+[:!]?"
    r"|[A-Za-z][\w,.'()-]*( [\w,.'()-]+){2,}[.:!]|[A-Za-z][\w .]*:|[-=_]{3,}|"
)
# What a page puts above a block of code. The index has packages of such names.
_TITLE = re.compile(
    r"(?i)[\w./-]*requirements[\w-]*\.txt|(python |required )?(requirements|dependencies|packages|libraries)"
    r"|install(ation)?|setup|usage|te?xt|plaintext|bash|shell|(copy ?)?(code|edit)|copy"
)


def without_markdown(text: str) -> str:
    """The text itself, if it has none."""
    lines = []
    for original, following in pairwise([*text.splitlines(), ""]):
        line = _DECORATION.sub("", original.strip())
        is_title = _TITLE.fullmatch(line.strip("*_")) or re.fullmatch(r"={3,}", following.strip())
        is_text = original.lstrip().startswith("```") or is_title or _PROSE.fullmatch(line)
        if COMMAND.match(line) or not is_text:
            lines.append(line)
    return text if lines == [line.strip() for line in text.splitlines() if line.strip()] else "\n".join(lines)
