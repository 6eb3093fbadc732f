"""Messages whose causes are data, so that the command line and the browser each word them in their own terms.

The command line's words are here. The browser's are in `portal/web/wording.py`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, unique
from pathlib import PurePath
from typing import Self, TypeAlias


@unique
class Fix(Enum):
    """What the reader can do about a cause. The value says how on the command line."""

    ADD_IMAGES = "Mend them or --data_root and import again, which resumes."
    CHOOSE_CUT = "import with a --cut that has that split"
    GIVE_EDGES = 'Give it edges, as in groups = [{{ column = "{column}", edges = [40, 60] }}].'
    GIVE_QUESTIONS = "Give the real ones with --questions FILE."
    IMPORT_IMAGES = "Import them with --data_root."
    IMPORT_SPLIT = "Load one with: medvqa import {folder} --task {task} --split {split} --source FILE"
    KEEP_TOGETHER = "import with --column case={column} --recut"
    MAP_REAL_IMAGES = "Or pass the challenge's --real_mapping."
    MEND_OVERLAP = (
        "Run medvqa import {folder} --task {task}{phase} --replace with the same source and --cut as before, "
        "which takes them out of the {split}. If that was imported with --split, remove them from its table "
        "first."
    )
    NAME_COLUMN = "Name yours like this: --column {role}=NAME."
    NOT_AN_ID = (
        "If {column} names the patient or case, pass --by {column}. If it is no id at all, pass --column key="
    )
    NUMBER_ON = "Pass --replace to replace those rows, or --column key= to have the new ones numbered on."
    REPLACE = "Pass --replace to replace it, or --append to add to it."
    RESTART = "Restart the portal to use it. "
    SET_DEADLINE = 'Give it a deadline, or set private_run = "with_public" on the task.'

    def of(self, **facts: object) -> "Advice":
        return Advice(self, facts)


@unique
class Control(Enum):
    """A choice that an import offers. The value is its flag."""

    APPEND = "--append"
    CASE = "--by"
    CUT = "--cut"
    PHASE = "--phase"
    RECUT = "--recut"
    SKIP_MISSING = "--skip_missing"


@dataclass(frozen=True)
class Advice:
    """A fix, with the values that its words need."""

    fix: Fix
    facts: Mapping[str, object]

    def __str__(self) -> str:
        return self.fix.value.format_map(self.facts)


@dataclass(frozen=True)
class Setting:
    """A key of the challenge file, or the way to one through its tables and lists."""

    keys: tuple[str | int, ...]
    # Of the task that the keys lead through. Its position in the file need not say it.
    task_number: int | None = None

    def __str__(self) -> str:
        return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys).lstrip(".")


@dataclass(frozen=True)
class OnServer:
    """Sentences that only someone with a terminal on the portal's machine can act on."""

    text: str

    def __str__(self) -> str:
        return self.text


Part: TypeAlias = str | PurePath | Fix | Control | Advice | Setting | OnServer


class Message(str):
    """Reads as the command line words it, and keeps its parts for the other doors.

    An f-string or a `+` drops the parts. To extend a message, make it a part of another.
    """

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        words = (part.value if isinstance(part, Enum) else str(part) for part in parts)
        message = super().__new__(cls, "".join(words))
        message.parts = parts
        return message

    def __str__(self) -> Self:
        return self


def joined(separator: str, messages: Iterable[str]) -> Message:
    """As `str.join`, but it keeps their parts."""
    parts = [part for message in messages for part in (separator, message)]
    return Message(*parts[1:])


def setting(key: str) -> Setting:
    return Setting((key,))
