"""The grammar of one line of a requirements file, or of a `pip install` command that was pasted into it."""

import re
import shlex
from argparse import ArgumentParser, Namespace
from typing import NoReturn

from evaluator.errors import Failed, Reason
from evaluator.running.environments.markdown import COMMAND

_LISTS = (
    "-r --requirement",
    "-c --constraint",
    "-e --editable",
    "-f --find-links",
    "-C --config-settings",
    "--extra-index-url",
    "--trusted-host",
    "--no-binary",
    "--only-binary",
    "--hash",
)
_SWITCHES = ("--pre", "--no-index", "-U --upgrade", "--no-deps")
# These change nothing in a new environment, or ask for what is done anyway.
_IDLE_SWITCHES = (
    "-q --quiet -v --verbose -I --ignore-installed --force-reinstall --user --system --no-cache-dir "
    "--no-input --no-build-isolation --prefer-binary --require-hashes --use-pep517 --break-system-packages "
    "--no-warn-script-location --disable-pip-version-check"
)
_IDLE_OPTIONS = (
    "--use-feature --use-deprecated --timeout --default-timeout --retries --progress-bar --upgrade-strategy "
    "--root-user-action"
)


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def _make_parser() -> _Parser:
    parser = _Parser(add_help=False)
    parser.add_argument("packages", nargs="*")
    parser.add_argument("-i", "--index-url", default="")
    for flags in _LISTS:
        parser.add_argument(*flags.split(), action="append", default=[])
    for flags in _SWITCHES:
        parser.add_argument(*flags.split(), action="store_true")
    parser.add_argument(*_IDLE_SWITCHES.split(), action="store_true", dest="is_idle")
    parser.add_argument(*_IDLE_OPTIONS.split(), dest="idle_value")
    return parser


def logical_lines(text: str) -> list[str]:
    """Without comments, and with continued lines joined."""
    uncommented = re.sub(r"(?m)(^|[ \t]+)#.*$", "", "\n".join(text.splitlines()))
    return [line.strip() for line in uncommented.replace("\\\n", "").split("\n") if line.strip()]


def parse_line(line: str) -> Namespace:
    """It has each of pip's options under its long name, the `packages`, and `is_command`."""
    command = COMMAND.match(line)
    if command:
        packages, options = [], line[command.end() :]
    else:
        # A requirement may hold spaces, and ends where its options begin.
        requirement, *rest = re.split(r"(?:^|\s+)(?=-)", line, maxsplit=1)
        packages, options = [requirement] if requirement else [], "".join(rest)
    try:
        parsed = _make_parser().parse_intermixed_args(shlex.split(options))
    except ValueError as error:
        raise Failed(Reason.INSTALL_FAILED, f"The line {line[:200]!r} is wrong: {error}.") from None
    parsed.packages, parsed.is_command = [*packages, *parsed.packages], bool(command)
    return parsed
