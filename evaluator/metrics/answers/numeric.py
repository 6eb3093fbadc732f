"""Whether an answer's number is near the reference's, in whichever unit it is given."""

from evaluator.items import Answer, Item
from evaluator.metrics.base import MeanMetric
from evaluator.reading.quantities import Quantity, quantity_in


class Numeric(MeanMetric):
    name, title = "numeric", "Numeric accuracy"

    def __init__(self, tolerance: float = 0.1) -> None:
        self._tolerance = tolerance

    @property
    def signature(self) -> str:
        return str(self._tolerance)

    def item_score(self, item: Item, answer: Answer) -> float | None:
        wanted = list(filter(None, map(quantity_in, item.references)))
        if not wanted:
            return None
        given = quantity_in(answer.text)
        return given is not None and any(is_near(given, right, self._tolerance) for right in wanted)


def is_near(given: Quantity, wanted: Quantity, tolerance: float) -> bool:
    if given.bound != wanted.bound:
        return False
    if given.measures and wanted.measures:
        scales = [given.unit / wanted.unit] if given.measures == wanted.measures else []
    elif "share" in (given.measures, wanted.measures):
        # 50% may be written as 50 or as 0.5.
        scales = [1, given.unit / wanted.unit]
    else:
        # A number without a unit is taken to be in the other's.
        scales = [1]
    return any(
        _are_near(given._replace(values=tuple(value * scale for value in given.values)), wanted, tolerance)
        for scale in scales
    )


def _are_near(given: Quantity, wanted: Quantity, tolerance: float) -> bool:
    ours, theirs = sorted(given.values), sorted(wanted.values)
    if given.shape == "size" and wanted.shape != "size":
        # A lesion's size is its longest dimension.
        ours = ours[-1:]
    elif given.shape == "range" and wanted.shape == "number":
        theirs *= 2
    elif given.shape != wanted.shape and given.shape != "number":
        return False
    if wanted.shape == "range" and len(ours) == 1:
        return theirs[0] <= round(ours[0], 9) <= theirs[1]
    if len(ours) != len(theirs):
        return False
    return all(
        abs(value - right) <= (tolerance + 1e-9) * abs(right)
        for value, right in zip(ours, theirs, strict=True)
    )
