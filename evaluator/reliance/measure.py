"""How much of a score comes from looking at the image. `estimate.py` measures it."""

from dataclasses import dataclass, field, replace
from math import ceil, floor
from typing import Literal, Self

from evaluator.metrics.base import Measure

RELIANCE = "image_reliance"
Method = Literal["repeated questions", "control rows", "repeated questions and control rows"]


class ImageReliance(Measure):
    """Among a task's metrics only where it ranks."""

    name, title, range = RELIANCE, "Image reliance", (-1, 1)


@dataclass(frozen=True)
class Reliance:
    """The score, less the score with other cases' images. Higher always means that the image helps."""

    value: float
    # 95%.
    interval: tuple[float, float]
    verdict: str
    method: Method
    # How many of the split's rows it speaks for.
    rows: int
    # By dimension and group.
    by_group: dict[str, dict[str, float]] = field(default_factory=dict)

    def rounded(self, decimals: int) -> Self:
        """A script can write in these digits. Those of a group are mostly noise anyway."""
        scale = 10**decimals
        return replace(
            self,
            value=round(self.value, decimals) + 0.0,
            interval=(floor(self.interval[0] * scale) / scale, ceil(self.interval[1] * scale) / scale),
            by_group={
                dimension: {group: round(value, 2) + 0.0 for group, value in groups.items()}
                for dimension, groups in self.by_group.items()
            },
        )


def verdict_on(low: float, high: float, span: float) -> str:
    """`span` is the metric's range."""
    if high < 0:
        return "does worse with the right image"
    if high < span / 10:
        return "barely uses the image" if low > 0 else "does not use the image"
    return "uses the image" if low > 0 else "too few cases to tell"
