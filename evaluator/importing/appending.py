"""Adding rows to a split that exists."""

from collections.abc import Iterable, Sequence

from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, first_few
from evaluator.items import Item


def next_free_key(items: Iterable[Item]) -> int:
    numbers = (item.key.rpartition("/")[2] for item in items)
    return 1 + max((int(number) for number in numbers if number.isdecimal()), default=-1)


def appended(place: SplitId, old: Sequence[Item], new: Sequence[Item], *, overwrite: bool) -> list[Item]:
    """A row that is there already is not added again, so the same command can be repeated."""
    there = set(map(_content, old))
    fresh = {item.key: item for item in new if _content(item) not in there}
    if (clashes := [item.key for item in old if item.key in fresh]) and not overwrite:
        raise InputError(
            f"The {place} has other rows with the ids {first_few(clashes)}. Pass --replace to replace those "
            "rows, or --column key= to have the new ones numbered on."
        )
    return [*(fresh.pop(item.key, item) for item in old), *fresh.values()]


def _content(item: Item) -> str:
    return repr((item.picture, sorted(item.inputs.items()), item.references, item.groups, item.named_case))
