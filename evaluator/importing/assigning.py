"""Which split each case of an import goes to: the one that the ledger has for it, or else by the cut."""

from collections import Counter
from collections.abc import Collection, Mapping

from evaluator.errors import InputError, first_few
from evaluator.importing.ledger import Ledger
from evaluator.importing.marks import Marks, as_real
from evaluator.items import HIDDEN_SPLITS, Split
from evaluator.messages import Control, Fix, Message

_FEWEST_RECOGNISED = 4


def known_splits(
    cases: Mapping[str, Marks],
    ledger: Ledger,
    offered: Collection[Split],
    notes: list[str],
    *,
    is_recut: bool,
) -> dict[str, Split]:
    """By case, for those that the ledger knows. Raises if one would have to move."""
    assigned: dict[str, Split] = {}
    refused: dict[frozenset[Split], list[str]] = {}
    namesakes = []
    uses = Counter(mark for marks in cases.values() for mark in marks.rows | marks.names)
    by_rows = _recognised_by_rows(cases, ledger, uses)
    for case, marks in cases.items():
        if splits := ledger.splits_of(marks) or by_rows.get(case):
            if split := _without_moving(splits, offered):
                assigned[case] = split
            else:
                refused.setdefault(frozenset(splits), []).append(marks.title)
        elif (likely := _likely_split(marks, ledger, uses)) in offered and likely:
            assigned[case] = likely
        elif ledger.splits_with(marks.names) - {Split.TRAIN, *offered}:
            namesakes.append(marks.title)
    for splits_now, titles in refused.items():
        raise InputError(_refusal(splits_now, titles, is_recut=is_recut))
    if namesakes and set(offered) != {Split.TRAIN}:
        notes.append(
            f"{len(namesakes):,} images have the names of images in another split, but other files and "
            f"pixels, so they count as new: {first_few(namesakes)}."
        )
    return assigned


def describe_moves(past: Mapping[str, set[Split]], now: Mapping[str, Split]) -> list[str]:
    """Both are by case."""
    moves = Counter(
        f"from {max(past[case] - {split}, key=list(Split).index)} to {split}"
        for case, split in now.items()
        if split != Split.TRAIN and past[case] - {split}
    )
    if not moves:
        return []
    ways = ", ".join(f"{count:,} {way}" for way, count in sorted(moves.items()))
    return [f"{moves.total():,} cases have moved: {ways}."]


def _recognised_by_rows(
    cases: Mapping[str, Marks], ledger: Ledger, uses: Counter[str]
) -> dict[str, set[Split]]:
    """For a table that names no images. One row may be like another by chance, but not most of a table."""
    recognised = {}
    for case, marks in cases.items():
        own_rows = [mark for mark in marks.rows if uses[mark] == 1 and not marks.has_images]
        splits = ledger.splits_with(own_rows) - {Split.TRAIN}
        if len(splits) == 1:
            recognised[case] = splits
    return recognised if len(recognised) > max(len(cases) / 2, _FEWEST_RECOGNISED) else {}


def _without_moving(splits: set[Split], offered: Collection[Split]) -> Split | None:
    if len(splits) == 1 and splits <= set(offered):
        return min(splits)
    is_all_published = not set(offered).intersection(HIDDEN_SPLITS)
    if Split.TRAIN in offered and (splits == {Split.SAMPLE} or is_all_published):
        return Split.TRAIN
    return None


def _likely_split(marks: Marks, ledger: Ledger, uses: Counter[str]) -> Split | None:
    """These marks may be another case's, so they guide the cut and refuse nothing."""

    def its_own(candidates: set[str]) -> set[str]:
        return {mark for mark in candidates if uses[mark] == 1}

    for kind in (
        marks.all_contents | marks.patients,
        set(map(as_real, marks.images)),
        its_own(marks.names_in_task),
        its_own(marks.names_in_challenge),
        its_own(marks.rows),
        marks.positions,
    ):
        splits = ledger.splits_with(kind)
        if len(splits - {Split.TRAIN}) == 1:
            return min(splits - {Split.TRAIN})
        if splits == {Split.TRAIN}:
            return Split.TRAIN
    return None


def _refusal(splits: frozenset[Split], titles: list[str], *, is_recut: bool) -> str:
    if len(splits) > 1:
        problem = f"The images of {first_few(titles)} are in several splits ({', '.join(sorted(splits))})."
        fix = Message("Leave those cases out.")
    else:
        problem = f"{len(titles):,} cases belong to the {min(splits)} split: {first_few(titles)}."
        fix = Message("Leave them out, or ", Fix.CHOOSE_CUT, ".")
    if is_recut:
        obstacle = "a split that this import does not replace holds it, in any task"
        moving = Message(Control.RECUT, f" cannot move a case while {obstacle}.")
    else:
        moving = Message("To move them, use ", Control.RECUT, ".")
    return Message(f"{problem} No split was changed. ", fix, " ", moving)
