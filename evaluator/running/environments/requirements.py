"""Requirements that were pasted from a README, with its Markdown."""

import re

_DECORATION = re.compile(r"\A(?:[-*+]|\d+\.)\s+|`|\*\*")
_COMMAND = re.compile(r"[!%$]? ?(?:python3? -m )?pip3? install ")
# An option stays on one line with its value.
_ARGUMENT = re.compile(r"(?:-[cefir]|--(?:(?:extra-)?index-url|find-links|(?:no|only)-binary)) \S+|\S+")
_NO_EFFECT = (
    "-q",
    "-qq",
    "-qU",
    "-U",
    "--upgrade",
    "--quiet",
    "--user",
    "--no-cache-dir",
    "--force-reinstall",
)
# A sentence, a heading or a rule. A mistyped pin has a sign, and is left for the installer to report.
_PROSE = re.compile(r"[A-Za-z][\w,.'()-]*( [\w,.'()-]+){2,}[:!]?|[A-Za-z][\w ]*:|[-=_]{3,}|")


def without_markdown(text: str) -> str:
    """The text itself, if it has none."""
    lines = []
    for original in text.splitlines():
        line = _DECORATION.sub("", original.strip())
        if command := _COMMAND.match(line):
            words = (word.strip("'\"") for word in line[command.end() :].partition(" #")[0].split())
            lines += [part for part in _ARGUMENT.findall(" ".join(words)) if part not in _NO_EFFECT]
        elif not (original.lstrip().startswith("```") or _PROSE.fullmatch(line)):
            lines.append(line)
    return text if lines == [line.strip() for line in text.splitlines() if line.strip()] else "\n".join(lines)
