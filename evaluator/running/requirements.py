"""Requirements that were pasted from a README, with its Markdown."""

import re

_FENCED = re.compile(r"(?ms)^\s*```[^\n]*\n(.*?)^\s*```")
_DECORATION = re.compile(r"\A(?:[-*+]|\d+\.)\s+|`|\*\*")
_COMMAND = re.compile(r"[!%$]? ?(?:python3? -m )?pip3? install ")
# A sentence, a heading or a rule. A mistyped pin has a sign, and is left for the installer to report.
_PROSE = re.compile(r"[A-Za-z][\w,.'()-]*( [\w,.'()-]+){2,}[:!]?|[A-Za-z][\w ]*:|[-=_]{3,}|")


def without_markdown(text: str) -> str:
    """The text itself, if it has none."""
    lines = []
    for original in ("\n".join(_FENCED.findall(text)) or text).splitlines():
        line = _DECORATION.sub("", original.strip())
        if command := _COMMAND.match(line):
            words = [word.strip("'\"") for word in line[command.end() :].split()]
            kept = " ".join(word for word in words if word not in ("-q", "-U", "--upgrade", "--quiet"))
            # An option stays on one line with its value.
            lines += re.findall(r"-\S+ \S+|\S+", kept)
        elif not _PROSE.fullmatch(line):
            lines.append(line)
    return text if lines == [line.strip() for line in text.splitlines() if line.strip()] else "\n".join(lines)
