"""Every metric, by the id that `challenge.toml` uses. A benchmark's own variant has its name in front."""

from collections.abc import Iterable, Sequence
from functools import partial

from evaluator.items import Answer
from evaluator.metrics.answers.calibration import Brier, CalibrationError
from evaluator.metrics.answers.choices import ChoiceAccuracy
from evaluator.metrics.answers.keywords import KeywordRecall
from evaluator.metrics.answers.labels import F1, Accuracy, AnswerAccuracy, Precision, Recall
from evaluator.metrics.answers.lenient import LenientAccuracy, Screening, TokenOverlap
from evaluator.metrics.answers.numeric import Numeric
from evaluator.metrics.answers.questions import QuestionF1
from evaluator.metrics.answers.regions import RegionOverlap
from evaluator.metrics.base import Measure, Metric, SetMetric
from evaluator.metrics.benchmarks.classic import ClosedAccuracy, NearestOption, OpenRecall
from evaluator.metrics.benchmarks.deeptumor import (
    FURTHER_FIGURES,
    DeepTumorChoice,
    DeepTumorFreeForm,
    FurtherFigure,
    ThresholdMra,
)
from evaluator.metrics.benchmarks.deeptumor_typed import TypedAccuracy
from evaluator.metrics.benchmarks.neuroonco import NeuroOncoAccuracy, TrapAccuracy
from evaluator.metrics.benchmarks.vqa_med import VqaMedAccuracy, VqaMedBleu, VqaMedMeanBleu
from evaluator.metrics.generated.images import Agreement, Diversity, EnergyDistance, Fbd, Fid, Fidelity, Ssim
from evaluator.metrics.texts.bleu import Bleu
from evaluator.metrics.texts.deltableu import DeltaBleu
from evaluator.metrics.texts.meteor import Meteor
from evaluator.metrics.texts.rouge import RougeL, RougeN
from evaluator.reliance.measure import RELIANCE, ImageReliance


def _both_ways(*, official: bool) -> list[Metric | SetMetric]:
    """MEDVQA-GI has a variant of each of these."""
    kinds = (
        Bleu,
        partial(RougeN, 1),
        partial(RougeN, 2),
        RougeL,
        Meteor,
        Fidelity,
        Agreement,
        Diversity,
        Fbd,
    )
    return [kind(official=official) for kind in kinds]


_FREE_FORM = DeepTumorFreeForm()
_GENERAL = (
    *(LenientAccuracy(), TokenOverlap(counts_length=False), TokenOverlap(counts_length=True), Numeric()),
    *(
        Screening("yes"),
        Screening("no"),
        CalibrationError(),
        Brier(),
        RegionOverlap("dice"),
        RegionOverlap("iou"),
    ),
    *(
        Accuracy(),
        Precision(),
        Recall(),
        F1(),
        AnswerAccuracy(),
        ChoiceAccuracy(),
        KeywordRecall(),
        QuestionF1(),
    ),
    *(*_both_ways(official=False), DeltaBleu(official=False), EnergyDistance(), Fid(), Ssim()),
)
METRICS: dict[str, Measure] = {
    RELIANCE: ImageReliance(),
    **{metric.name: metric for metric in _GENERAL},
    **{f"gi/{metric.name}": metric for metric in _both_ways(official=True)},
    "vqa-med/accuracy": VqaMedAccuracy(),
    "vqa-med/bleu": VqaMedBleu(),
    "vqa-med/mean_bleu": VqaMedMeanBleu(),
    "deeptumorvqa/choice": DeepTumorChoice(),
    "deeptumorvqa/free_form": _FREE_FORM,
    **{f"deeptumorvqa/{name}": FurtherFigure(name, _FREE_FORM) for name in FURTHER_FIGURES},
    "deeptumorvqa/threshold_mra": ThresholdMra(),
    "deeptumorvqa/typed": TypedAccuracy(),
    "mm-neuroonco/accuracy": NeuroOncoAccuracy(),
    "mm-neuroonco/trap_accuracy": TrapAccuracy(),
    "mediqa/deltableu": DeltaBleu(official=True),
    "llava-med/open_recall": OpenRecall(),
    "llava-med/closed_accuracy": ClosedAccuracy(),
    "pmc-vqa/accuracy": NearestOption(" {letter}:{text} "),
    "omnimedvqa/accuracy": NearestOption("{text}"),
}


def cautions(metrics: Iterable[str], answers: Sequence[Answer]) -> list[str]:
    """Where these answers meet a quirk that would mislead. It takes no reference, so a runner can ask."""
    found = (METRICS[metric].caution(answers) for metric in metrics if metric in METRICS)
    return list(dict.fromkeys(caution for caution in found if caution))
