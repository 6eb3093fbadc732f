"""Dice and IoU of an answer's boxes and masks, against those of several annotators."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from evaluator.arrays import np
from evaluator.errors import Failed, Reason
from evaluator.items import Answer, Evidence, Item
from evaluator.media.regions import covered, is_in_shares, unpack
from evaluator.metrics.base import MeanMetric

AGAINST = ("mean", "best", "majority")


class RegionOverlap(MeanMetric):
    needs_regions = reads_columns = takes_whole_reply = True
    version = 2

    def __init__(self, name: str, against: str = "mean") -> None:
        self.name, self.title, self._against = name, {"dice": "Dice", "iou": "IoU"}[name], against
        self._is_dice = name == "dice"

    @property
    def signature(self) -> str:
        return self._against

    def caution(self, answers: Sequence[Answer]) -> str | None:
        is_silent = not any(piece.type != "heatmap" for answer in answers for piece in answer.evidence)
        return 'No answer has a box or a mask under "evidence".' if is_silent else None

    def item_score(self, item: Item, answer: Answer) -> float | None:
        regions = item.inputs.get("regions")
        if not regions:
            return None
        annotators = [[Evidence(*region) for region in own] for own in regions["annotators"]]
        width, height = regions["size"] or _extent(
            [region for own in annotators for region in own], answer.evidence
        )
        ours, theirs = (
            covered(answer.evidence, (width, height)),
            [covered(own, (width, height)) for own in annotators],
        )
        if self._against == "majority":
            return self._overlap(ours, 2 * np.sum(theirs, axis=0) > len(theirs))
        scores = [self._overlap(ours, marked) for marked in theirs]
        return max(scores) if self._against == "best" else fmean(scores)

    def _overlap(self, one: Any, other: Any) -> float:
        """Where neither marks anything, they agree."""
        both, either = int((one & other).sum()), int((one | other).sum())
        return (both * (1 + self._is_dice) / (either + both * self._is_dice)) if either else 1


def _extent(theirs: Sequence[Evidence], ours: Sequence[Evidence]) -> tuple[int, int]:
    """Where the image is not at hand."""
    for kind, data in (*theirs, *ours):
        if kind == "mask" and isinstance(data, str):
            return unpack(data)[0]
    if any(not isinstance(data, str) and is_in_shares(data) for _, data in ours):
        raise Failed(
            Reason.OUTPUT_INVALID, "This task has no images, so a box must be in pixels, not in shares."
        )
    boxes = [(0, 0, 1, 1), *(data for _, data in (*theirs, *ours) if not isinstance(data, str))]
    return math.ceil(max(box[2] for box in boxes)), math.ceil(max(box[3] for box in boxes))
