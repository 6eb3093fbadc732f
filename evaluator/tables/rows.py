"""A table's rows, and the columns that are looked for in it, whatever its format."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from evaluator.errors import InputError
from evaluator.messages import Part

MOST_ROWS = 10_000_000
MOST_UNPACKED_BYTES = 1 << 30
TOO_LONG = f"a table may have {MOST_ROWS:,} rows"
_NO_NUMBER = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "null", "none")


class LacksColumns(InputError):
    """Naming the column for the role `first` would settle it."""

    first = ""


@dataclass(slots=True)
class Row:
    source: str
    # "line", "row" or "entry".
    unit: str
    number: int
    cells: dict[str, Any]
    # For each of the file's own column names, what `cells` calls it. Rows of one layout share it.
    names: Mapping[str, str] = field(default_factory=dict)

    def column(self, name: str) -> str:
        """What `cells` calls the column that the file calls `name`, or that has that role."""
        return self.names.get(name, name)

    def own_name(self, column: str) -> str:
        return next((name for name, ours in self.names.items() if ours == column), column)

    @property
    def place(self) -> str:
        return f"{self.unit} {self.number}"

    def error(self, *problem: Part) -> InputError:
        return InputError(f"{self.source}, {self.place}: ", *problem, ".")

    def text(self, column: str, *, required: bool = False) -> str:
        value = self.cells.get(column)
        # The usual case spares a call, of which a large table makes millions.
        text = value.strip() if type(value) is str else self.as_text(value, column)
        if required and not text:
            raise self.error(f"the {column} is missing")
        return text

    def decimal(self, column: str) -> float | None:
        """None where the table says that there is none. `54.5%` is 0.545."""
        text = self.text(column).replace("\N{MINUS SIGN}", "-")
        if text.lower() in _NO_NUMBER:
            return None
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
            raise self.error(
                f"the comma in the {column} {text!r} can be read two ways. Write a decimal point"
            )
        with suppress(ValueError):
            value = float(text.rstrip("%").replace(",", "."))
            if math.isfinite(value):
                return value / 100 if text.endswith("%") else value
        raise self.error(f"the {column} {text[:40]!r} is not a number")

    def as_text(self, value: Any, column: str) -> str:
        if isinstance(value, str):
            return value.strip()
        if value is None or value != value:
            return ""
        if isinstance(value, int | float):
            return str(value).removesuffix(".0")
        hint = (
            ". A spreadsheet may have made a date of it; format it as text" if hasattr(value, "day") else ""
        )
        raise self.error(f"the {column} must be text, not {type(value).__name__} ({str(value)[:40]!r}){hint}")


@dataclass(frozen=True)
class Columns:
    """`usual` gives each column's other names, best first. `needed` may say `a|b` for either."""

    usual: Mapping[str, str]
    needed: Sequence[str]
    # The user's own names, from --column.
    chosen: Mapping[str, str] = field(default_factory=dict)
    # The user's names where they are meant for either of two files.
    preferred: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Whether a record may lack what others have.
    allows_gaps: bool = False
    # Whether the table is read only to show its columns, so that those it lacks can be named.
    is_preview: bool = False

    def rename(self, header: Iterable[object]) -> list[str]:
        given = [plain_name(name) for name in header]
        names = list(given)
        chosen = {plain_name(column): plain_name(name) for column, name in self.chosen.items()}
        for column, wanted in self.preferred.items():
            chosen.update((column, name) for name in reversed(wanted) if name in given or not name)
        for column in {**chosen, **self.usual}:
            options = [chosen[column]] if column in chosen else self.usual[column].split()
            free = (name for name in options if column in chosen or name not in chosen.values())
            match = next((name for name in free if name and name in given), None)
            if match != column and column in given and names[given.index(column)] == column:
                names[given.index(column)] = f"other_{column}"
            if match:
                names[given.index(match)] = column
        return names

    def lacking(self, names: Sequence[str]) -> list[str]:
        needed = [*self.needed, *(plain_name(column) for column, name in self.chosen.items() if name)]
        return [either for either in needed if not set(either.split("|")).intersection(names)]

    def error(self, source: str, header: Sequence[object]) -> InputError:
        lacking = [either.split("|")[0] for either in self.lacking(self.rename(header))]
        wanted = [
            f"{name} ({self.chosen.get(name) or ', '.join(self.usual.get(name, '').split()[:8])})"
            for name in lacking
        ]
        found = ", ".join(repr(str(name)[:40]) for name in header[:20] if name not in (None, ""))
        error = LacksColumns(
            f"{source} has no column for {' or for '.join(wanted)}. Its columns: {found or 'none'}."
        )
        error.first = lacking[0]
        return error


def plain_name(name: object) -> str:
    return re.sub(r"[\W_]+", "_", "" if name is None else str(name).casefold()).strip("_")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None


def from_records(
    source: str, unit: str, records: Iterable[tuple[int, Any]], columns: Columns
) -> Iterator[Row]:
    layouts: dict[tuple[str, ...], tuple[list[str], dict[str, str]]] = {}
    complaints: list[InputError] = []
    for number, record in records:
        if number > MOST_ROWS:
            raise Row(source, unit, number, {}).error(TOO_LONG)
        if not isinstance(record, dict):
            raise Row(source, unit, number, {}).error("a row must be an object with named values")
        header = tuple(record)
        layout = layouts.get(header)
        if not layout:
            names = columns.rename(header)
            if columns.lacking(names) and not columns.is_preview:
                complaints.append(columns.error(f"{source}, {unit} {number}", header))
                if not columns.allows_gaps:
                    raise complaints[0]
            layout = layouts[header] = names, dict(zip(map(plain_name, header), names, strict=True))
        yield Row(source, unit, number, dict(zip(layout[0], record.values())), layout[1])  # noqa: B905
    if complaints and len(complaints) == len(layouts):
        raise complaints[0]
