"""Finding the rows of predictions that were made from a shuffled data set, and numbered as they came."""

from collections.abc import Mapping, Sequence
from typing import Any

from evaluator.kinds.faults import Fault


def renumbered(entries: Sequence[Any], rows: Sequence[Mapping[str, Any]]) -> Sequence[Any]:
    """Each entry with the index of its `img_id` and `question`. Without those, they stay as they are."""
    free: dict[object, list[Mapping[str, Any]]] = {}
    for row in rows:
        free.setdefault(row.get("img_id"), []).append(row)
    if not all(isinstance(entry, dict) and str(entry.get("img_id")) in free for entry in entries):
        return entries
    images = {str(row["index"]): row["img_id"] for row in rows}
    in_order = all(images.get(str(entry.get("index"))) == entry["img_id"] for entry in entries)
    questions = {str(row["index"]): str(row.get("question")).casefold() for row in rows}
    if in_order and all(questions[str(e["index"])] in str(e.get("question")).casefold() for e in entries):
        return entries

    def fit(entry: Mapping[str, Any], row: Mapping[str, Any]) -> tuple[bool, int, bool]:
        # A script may have wrapped the question in a prompt.
        asked, question = str(entry.get("question")).casefold(), str(row.get("question")).casefold()
        is_own = in_order and str(row["index"]) == str(entry.get("index"))
        return asked == question, len(question) * (question in asked), is_own

    found = []
    for position, entry in enumerate(entries, start=1):
        candidates = free[entry["img_id"]]
        best = max(candidates, key=lambda row: fit(entry, row), default=None)
        if best is None or (len(candidates) > 1 and not any(fit(entry, best))):
            raise Fault.UNMATCHED.failed(
                f"Prediction number {position} is not the answer to an open question on {entry['img_id']}. "
                "Answer each row once, and keep its order or its question."
            )
        candidates.remove(best)
        found.append(entry | {"index": best["index"]})
    return found
