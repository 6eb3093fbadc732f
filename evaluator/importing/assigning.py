"""Which split each case of an import goes to: the one that the ledger has for it, or else by the cut."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, first_few
from evaluator.importing.ledger import Ledger
from evaluator.importing.marks import Marks, as_real
from evaluator.items import HIDDEN_SPLITS, Item, Split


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
    for case, marks in cases.items():
        if splits := ledger.splits_of(marks):
            if split := _without_moving(splits, offered):
                assigned[case] = split
            else:
                refused.setdefault(frozenset(splits), []).append(marks.title)
        elif (likely := _likely_split(marks, ledger, uses)) in offered and likely:
            assigned[case] = likely
        elif ledger.splits_with(marks.names_in_task) - {Split.TRAIN, *offered}:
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


def leave_out_shared_rows(
    new: dict[SplitId, list[Item]],
    kept: Mapping[SplitId, Sequence[Item]],
    hidden_cases: Collection[str],
    notes: list[str],
) -> None:
    """Train may share an image with a hidden split, but it publishes its answers: the later row gives way."""
    for split_id, items in new.items():
        if split_id.split == Split.TRAIN:
            others = [rows for other, rows in kept.items() if other.split in HIDDEN_SPLITS]
            reason = "a hidden split asks the same of the same image"
        elif split_id.split in HIDDEN_SPLITS:
            others = [rows for other, rows in kept.items() if other.split == Split.TRAIN]
            reason = "a train split has them with their answers"
        else:
            continue
        taken = {_asked(item) for rows in others for item in rows if item.inputs.get("question")}
        if not taken:
            continue
        is_hidden = split_id.split in HIDDEN_SPLITS
        rest = [
            item for item in items if _asked(item) not in taken or (is_hidden and item.case in hidden_cases)
        ]
        why = f"since {reason}. --recut takes them anyway."
        if not rest:
            raise InputError(f"No row is left for the {split_id}, {why}")
        if left_out := len(items) - len(rest):
            notes.append(f"{left_out:,} rows were left out of the {split_id}, {why}")
        new[split_id] = rest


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
        fix = "Leave those cases out."
    else:
        problem = f"{len(titles):,} cases belong to the {min(splits)} split: {first_few(titles)}."
        fix = "Leave them out, or import with a --cut that has that split."
    moving = (
        "--recut cannot move a case while a split that this import does not replace holds it, in any task."
        if is_recut
        else "To move them, pass --recut."
    )
    return f"{problem} No split was changed. {fix} {moving}"


def _asked(item: Item) -> tuple[str, str, str]:
    picture = item.picture if item.media or item.has_image_name else ""
    return picture, str(item.inputs.get("question")), str(item.inputs.get("options"))
