"""Adding rows to a split that exists."""

from collections.abc import Iterable, Sequence

from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, first_few
from evaluator.items import Item
from evaluator.messages import Fix


def next_free_key(items: Iterable[Item]) -> int:
    numbers = (item.key.rpartition("/")[2] for item in items)
    return 1 + max((int(number) for number in numbers if number.isdecimal()), default=-1)


def appended(split_id: SplitId, old: Sequence[Item], new: Sequence[Item], *, overwrite: bool) -> list[Item]:
    """A row that is there already is not added again, so the same command can be repeated."""
    there = {_asked(item): item for item in old}
    known = {(_asked(item), item.references) for item in old}
    # The same question with other references is a new version of that row.
    fresh = {
        (key := there[asked].key if (asked := _asked(item)) in there else item.key): item._replace(key=key)
        for item in new
        if (_asked(item), item.references) not in known
    }
    clashes = [item.key for item in old if item.key in fresh]
    if clashes and not overwrite:
        raise InputError(
            f"The {split_id} has other rows, or other references, under the ids {first_few(clashes)}. ",
            Fix.NUMBER_ON,
        )
    return [*(fresh.pop(item.key, item) for item in old), *fresh.values()]


def _asked(item: Item) -> str:
    shown = [item.inputs.get(name) for name in ("question", "options")]
    return repr((item.picture, shown if any(shown) else item.key))
