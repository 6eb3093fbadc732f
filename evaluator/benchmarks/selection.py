"""Which of a source's rows are taken."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from evaluator.benchmarks.cells import listed, whole
from evaluator.errors import InputError, first_few
from evaluator.tables.rows import Row, plain_name


@dataclass
class Selection:
    # Each is `COLUMN=VALUE` or `COLUMN!=VALUE`.
    where: Sequence[str] = ()
    skips_unanswered: bool = False
    # The key of the first row, where rows have no ids.
    first_key: int = 0
    # Which of a benchmark's own parts is wanted, where one file holds several: "test", "train" or "" for all.
    part: str = "test"
    unanswered: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._wanted: dict[tuple[str, bool], list[str]] = {}
        self._seen: dict[str, dict[str, None]] = {}
        self._columns: dict[str, None] = {}
        self._notes: list[str] = []
        self._kept = self._dropped = 0
        for condition in self.where:
            name, sign, value = condition.partition("=")
            if not sign or not plain_name(name) or name.strip().endswith(("<", ">")):
                raise InputError(f"--where {condition!r} is not a condition such as q_lang=en or q_lang!=zh.")
            pattern = (
                whole(value.removeprefix("=").strip()).casefold().replace("[", "[[]").replace("?", "[?]")
            )
            self._wanted.setdefault((plain_name(name), name.endswith("!")), []).append(pattern)

    def keeps(self, row: Row) -> bool:
        """It must meet the conditions on every column, and of those on one column, any."""
        self._columns.update(dict.fromkeys(row.names or row.cells))
        is_kept = True
        for (name, is_negated), patterns in self._wanted.items():
            column = row.column(name)
            values = tuple(map(whole, listed(row, column))) or ("",)
            if column in row.cells:
                self._seen.setdefault(name, {}).update(dict.fromkeys(values))
            is_kept &= is_negated != any(
                fnmatchcase(value.casefold(), p) for value in values for p in patterns
            )
        self._kept, self._dropped = self._kept + is_kept, self._dropped + (not is_kept)
        return is_kept

    def note(self, text: str) -> None:
        self._notes.append(text)

    def report(self, notes: list[str]) -> None:
        """Once all rows have been read."""
        for (name, is_negated), patterns in self._wanted.items() if self._kept + self._dropped else ():
            if name not in self._seen:
                raise InputError(f"--where names {name}, which is not among {', '.join(self._columns)}.")
            seen = list(self._seen[name])
            for pattern in patterns if is_negated else ():
                if not any(fnmatchcase(value.casefold(), pattern) for value in seen):
                    raise InputError(
                        f"--where leaves out {name}={pattern}, but {name} has {first_few(seen, 8)}."
                    )
        if self._dropped and not self._kept:
            found = (
                f"{name} has {first_few([repr(v[:40]) for v in seen], 8)}"
                for name, seen in self._seen.items()
            )
            raise InputError(f"No row meets --where: {'; '.join(found)}.")
        if self._dropped:
            notes.append(f"--where kept {self._kept:,} of {self._kept + self._dropped:,} rows.")
        notes += self._notes
        if self.unanswered:
            notes.append(
                f"{len(self.unanswered):,} rows with no answer were left out: {first_few(self.unanswered)}."
            )
