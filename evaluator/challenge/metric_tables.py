"""An entry of `metrics` that is a table, and the metric that it describes."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from evaluator.challenge.encoder_pins import files_checksum, pin_encoder, pinned_encoder
from evaluator.chat import Endpoint
from evaluator.encoders import VISION_FIX, has_vision
from evaluator.errors import InputError
from evaluator.messages import Message, setting
from evaluator.metrics import METRICS
from evaluator.metrics.answers.numeric import Numeric
from evaluator.metrics.answers.regions import RegionOverlap
from evaluator.metrics.base import Direction, Measure, Metric
from evaluator.metrics.composed import WORST_GROUP, Variant, WeightedMean, WorstGroup, mean_range
from evaluator.metrics.custom.own import OwnMetric
from evaluator.metrics.judging.judge import RUBRICS, Judge
from evaluator.metrics.judging.verdicts import Scale
from evaluator.metrics.texts.bertscore import BertScore
from evaluator.paths import home
from evaluator.patterns import matching
from evaluator.reliance.measure import RELIANCE
from evaluator.tables.rows import plain_name

_OWN = re.compile(r"(.+\.py):(\w+)")
_OPTIONS = {
    "own": {"direction", "range", "timeout"},
    "numeric": {"tolerance"},
    "bertscore": {"model", "layer"},
    "judge": {"url", "model", "rubric", "range", "key_variable", "price", "parallel", "timeout"},
    WORST_GROUP: {"of", "groups"},
    "dice": {"against"},
    "iou": {"against"},
}
# The layers that the bert-score package takes.
_LAYERS = {"roberta-large": 17, "roberta-base": 10, "bert-base-chinese": 8, "bert-base-multilingual-cased": 9}
# A judge that reasons can take minutes.
_OWN_SECONDS, _JUDGE_SECONDS = 60, 600
_Value = str | int | bool

_VariableName = Annotated[str, matching(r"[A-Za-z_]\w*", "the name of an environment variable")]


class MetricTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    id: str = ""
    name: Annotated[str, matching(r"(\w[\w.-]{0,59})?", "one word of up to 60 characters")] = ""
    title: str = Field("", max_length=60)
    only: dict[str, _Value | list[_Value]] = {}
    mean: list[str] = []
    of: str = ""
    groups: list[str] = []
    weights: list[PositiveFloat] = []
    direction: Direction | None = None
    range: list[float] | None = Field(None, min_length=2, max_length=2)
    timeout: PositiveFloat | None = None
    tolerance: NonNegativeFloat = 0.1
    against: Literal["mean", "best", "majority"] = "mean"
    model: str = ""
    layer: PositiveInt | None = None
    url: Annotated[str, matching(r"(https?://[^/\s]+\S*)?", "an address such as https://example.org/v1")] = ""
    rubric: str = "correctness"
    key_variable: _VariableName = "MEDVQA_JUDGE_KEY"
    price: list[NonNegativeFloat] | None = Field(None, min_length=2, max_length=2)
    parallel: int = Field(4, ge=1, le=64)

    @property
    def family(self) -> str:
        return "own" if _OWN.fullmatch(self.id) else self.id or "mean"

    @property
    def label(self) -> str:
        """What `rank_by` and the board call it."""
        own = _OWN.fullmatch(self.id)
        usual = Path(own[1]).stem if own else self.id
        return self.name or (METRICS[self.id].name if self.id in METRICS else usual)

    @property
    def as_told(self) -> Self:
        """To participants, who need not know where the judge is."""
        return self.model_copy(
            update={
                "url": "",
                "price": None,
                "key_variable": MetricTable.model_fields["key_variable"].default,
            }
        )

    @model_validator(mode="after")
    def _is_one_metric(self) -> Self:
        if bool(self.id) == bool(self.mean) or (self.mean and not self.name):
            raise ValueError("a metric needs either an id, or a name and the metrics whose mean it is")
        if self.id and self.id not in METRICS and (self.family not in _OPTIONS or self.id == "own"):
            raise ValueError(
                f"{self.id!r} is not FILE.py:FUNCTION, nor one of bertscore, judge, {WORST_GROUP}, "
                f"{', '.join(METRICS)}"
            )
        allowed = (
            {"mean", "weights", "direction"} if self.mean else {"id", "only", *_OPTIONS.get(self.family, ())}
        )
        if extra := self.model_dump(exclude_defaults=True).keys() - allowed - {"name", "title"}:
            raise ValueError(f"{min(extra)} is not an option of {self.id or 'a mean'}")
        if len(self.weights) not in (0, len(self.mean)) or len(set(self.mean)) < len(self.mean):
            raise ValueError("a mean needs each of its metrics once, and a weight for each or for none")
        if self.id == WORST_GROUP and self.only:
            raise ValueError(f"only is not an option of {WORST_GROUP}")
        if RELIANCE in (self.id, self.name):
            raise ValueError(
                Message(f"{RELIANCE} takes no options. To rank by it, name it in ", setting("rank_by"))
            )
        if self.id == "judge" and not self.model:
            raise ValueError("a judge needs the model's name")
        if self.id == "judge" and self.range:
            lowest, highest = self.range
            if not (0 <= lowest < highest <= 100 and lowest % 1 == highest % 1 == 0):
                raise ValueError("a judge's range is two whole numbers from 0 to 100, such as [0, 10]")
            if self.rubric in RUBRICS and (lowest, highest) != Scale():
                raise ValueError(f"the rubric {self.rubric} is from 1 to 5. Another range needs your own")
        return self

    def files(self, folder: Path) -> list[Path]:
        """Those of the challenge folder that it needs. An own function may use all that lies beside it."""
        if own := _OWN.fullmatch(self.id):
            return _with_neighbours(folder, folder / own[1])
        if self.id == "judge" and self.rubric not in RUBRICS:
            return [folder / self.rubric]
        is_folder = self.id == "bertscore" and self.model and (folder / self.model).is_dir()
        return sorted(filter(Path.is_file, (folder / self.model).rglob("*"))) if is_folder else []

    def resolve(self, folder: Path | None, others: Mapping[str, Measure]) -> Measure:
        """A participant's copy has no `folder`. Raises `ValueError` with what is wrong."""
        title = self.title or self.name.replace("_", " ").capitalize()
        if self.mean:
            return self._mean(title, others)
        if self.id == WORST_GROUP:
            return self._worst_group(title, others)
        for path in self.files(folder) if folder and self.id != "bertscore" else ():
            if not (folder and path.is_file() and path.resolve().is_relative_to(folder.resolve())):
                raise ValueError(Message(path, " is not a file in the challenge's folder"))
        inner = self._inner(folder)
        if not isinstance(inner, Metric) or (self.only and inner.reads != "text"):
            raise ValueError(f"{self.id} compares whole sets of images, so it takes no options")
        if self.family in ("own", "judge"):
            inner.name, inner.title = self.label, self.label.replace("_", " ").capitalize()
        only = {
            plain_name(column): sorted(
                str(allowed).casefold() for allowed in (wanted if isinstance(wanted, list) else [wanted])
            )
            for column, wanted in self.only.items()
        }
        return Variant(inner, name=self.label, title=title or inner.title, only=only)

    def _inner(self, folder: Path | None) -> Measure:
        if own := _OWN.fullmatch(self.id):
            checksum = partial(_checksum, self, folder)
            metric = OwnMetric(
                folder and folder.resolve() / own[1],
                own[2],
                checksum=checksum,
                seconds=self.timeout or _OWN_SECONDS,
            )
            metric.direction = self.direction or "higher"
            metric.range = (self.range[0], self.range[1]) if self.range else metric.range
            return metric
        if self.id == "judge":
            file = RUBRICS.get(self.rubric) or (folder and folder / self.rubric)
            endpoint = Endpoint(self.url, self.model, self.key_variable, self.timeout or _JUDGE_SECONDS)
            return Judge(
                endpoint,
                file.read_text("utf-8-sig") if file else "",
                Scale(*map(int, self.range or ())),
                parallel=self.parallel,
                price=self.price or (),
            )
        if self.id == "bertscore":
            model = self.model or "FacebookAI/roberta-large"
            layer = self.layer or _LAYERS.get(model.partition("@")[0].rpartition("/")[2])
            if not layer:
                raise ValueError(f"bertscore needs the layer to take of {model}")
            return BertScore(layer, pinned=partial(_pinned, folder, model), pin=partial(_pin, folder, model))
        if self.id == "numeric":
            return Numeric(self.tolerance)
        return RegionOverlap(self.id, self.against) if self.id in ("dice", "iou") else METRICS[self.id]

    def _worst_group(self, title: str, others: Mapping[str, Measure]) -> WorstGroup:
        usable = {
            name: own for name, own in others.items() if isinstance(own, Metric) and own.reads == "text"
        }
        inner = usable.get(self.of or next(iter(usable), ""))
        if inner is None:
            raise ValueError(
                f"{self.label} must be of one of the task's metrics of text ({', '.join(usable)})"
            )
        title = title or f"{inner.title}, worst group"
        return WorstGroup(self.label, title, inner, list(map(plain_name, self.groups)))

    def _mean(self, title: str, others: Mapping[str, Measure]) -> WeightedMean:
        usable = [name for name, metric in others.items() if isinstance(metric, Metric | WorstGroup)]
        if unknown := [name for name in self.mean if name not in usable]:
            raise ValueError(
                f"{unknown[0]!r} is not among the metrics that can be averaged ({', '.join(usable)})"
            )
        parts = [others[name] for name in self.mean]
        direction = self.direction or parts[0].direction
        if {part.direction for part in parts} != {direction}:
            raise ValueError(
                f"{self.name} mixes metrics in which higher is better with some in which lower is"
            )
        mean = WeightedMean(
            self.name, title, dict(zip(self.mean, self.weights or [1] * len(parts), strict=True)), direction
        )
        mean.is_slow = any(part.is_slow for part in parts)
        mean.range, mean.reads = mean_range([part.range for part in parts]), parts[0].reads
        return mean


def _with_neighbours(folder: Path, file: Path) -> list[Path]:
    if not file.is_file() or not file.resolve().is_relative_to(folder.resolve()):
        return [file]
    beside = folder.glob("*.py") if file.parent == folder else file.parent.rglob("[!.]*")
    return sorted(path for path in beside if path.is_file() and "__pycache__" not in path.parts)


def _checksum(table: MetricTable, folder: Path | None) -> str:
    return files_checksum(list(filter(Path.is_file, table.files(folder)))) if folder else ""


def _pinned(folder: Path | None, model: str) -> str:
    return pinned_encoder(folder or home(), model)


def _pin(folder: Path | None, model: str) -> str:
    if not has_vision():
        raise InputError("bertscore needs torch and transformers. ", VISION_FIX)
    return pin_encoder(folder or home(), model)
