"""What a change of the challenge changed, in words, for the audit log."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from evaluator.challenge.config import Config
from evaluator.challenge.rules import in_utc
from portal.accounts.audit import changed

# The words of Admin's forms, where they are not the key's own.
_WORDS = {
    "mode": "who may enter",
    "daily": "runs in 24 hours",
    "total": "runs in a phase",
    "at_once": "open at once",
    "failed_rehearsals": "failed rehearsals in 24 hours",
    "counts": "counts for the final ranking",
    "cut_offs": "further rankings",
    "rank_by": "ranked by",
}
# For each list of tables: what one is called, and the key that names it.
_TABLES = {"tasks": ("task", "number"), "phases": ("phase", "name"), "pages": ("page", "title")}
_Table = dict[str, Any]


def rule_changes(old: Config, new: Config) -> str:
    """One change a line."""
    # The log is exported, and the seed would tell which rows are in which split.
    left_out: Any = {"seed": True, "phases": {"__all__": {"earlier_names"}}}
    lines = list(_changes([], old.model_dump(exclude=left_out), new.model_dump(exclude=left_out)))
    if old.seed != new.seed:
        lines.append("The seed was changed.")
    return "\n".join(lines) or "No rule was changed."


def _changes(place: list[str], old: _Table, new: _Table) -> Iterator[str]:
    for key in new:
        before, after = old.get(key), new[key]
        words = [*place, _WORDS.get(key, key.replace("_", " "))]
        if before == after:
            continue
        if key in _TABLES and not place:
            yield from _table_changes(*_TABLES[key], before or [], after)
        elif isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
            yield from _changes(words, before, after)
        else:
            yield changed(", ".join(words), before, after)


def _table_changes(noun: str, key: str, old: list[_Table], new: list[_Table]) -> Iterator[str]:
    old_by_name, new_names = {table[key]: table for table in old}, {table[key] for table in new}
    for table in new:
        if table[key] in old_by_name:
            yield from _changes([f"{noun} {table[key]}"], old_by_name[table[key]], table)
    # One that has gone and one that has come are taken for the same, under a new name.
    gone = [table for table in old if table[key] not in new_names]
    come = [table for table in new if table[key] not in old_by_name]
    for before, after in zip_longest(gone, come):
        if before and after:
            yield from _changes([f"{noun} {before[key]}"], before, after)
        elif before:
            yield f"{noun.capitalize()} {before[key]} was removed."
        else:
            dates = [f", and {verb} {in_utc(after[verb])}" for verb in ("opens", "closes") if after.get(verb)]
            yield f"{noun.capitalize()} {after[key]} was added{''.join(dates)}."
