"""`challenge.toml`, validated with errors that name the key."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    PositiveInt,
    PrivateAttr,
    Tag,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evaluator.base_environment import BaseEnvironment
from evaluator.challenge.groups import Edges, grouped
from evaluator.challenge.metric_tables import MetricTable
from evaluator.challenge.models import AskingTable, ModelRules, PromptLine, RequirementLines
from evaluator.challenge.rules import Page, Phase, Phases, Quota, RegistrationRules
from evaluator.challenge.toolbox import Toolbox, check_tools_path
from evaluator.challenge.tracks import ALL, NOTHING, SHARED_KEYS, as_given, with_inherited_keys
from evaluator.encoders import USUAL_ENCODER, has_vision
from evaluator.errors import InputError
from evaluator.items import Item
from evaluator.kinds import KINDS
from evaluator.kinds.base import TaskKind
from evaluator.limits import Limits
from evaluator.messages import Message, Setting, joined, setting
from evaluator.metrics import METRICS
from evaluator.metrics.base import Direction, Measure, Metric, sign_of
from evaluator.metrics.composed import WORST_GROUP, Variant, WorstGroup
from evaluator.patterns import matching
from evaluator.perturbing.names import PERTURBATIONS
from evaluator.reliance.measure import RELIANCE
from evaluator.repos import REPO_ID
from evaluator.tables.rows import plain_name

FILE_NAME = "challenge.toml"
_RESERVED_COLUMNS = {
    "index",
    "img_id",
    "image_id",
    "file_name",
    "file_names",
    "array_name",
    "array_names",
    "video_name",
    "regions",
    "image",
    "answer",
}


def _name_of(metric: str | MetricTable) -> str:
    return METRICS[metric].name if isinstance(metric, str) else metric.label


_Inner = TypeVar("_Inner", bound=Measure)
_MetricEntry = Annotated[
    Annotated[str, Tag("=id")] | Annotated[MetricTable, Tag("=table")],
    Discriminator(lambda entry: "=id" if isinstance(entry, str) else "=table"),
]
_GroupEntry = Annotated[
    Annotated[str, AfterValidator(plain_name), Tag("=id")] | Annotated[Edges, Tag("=table")],
    Discriminator(lambda entry: "=id" if isinstance(entry, str) else "=table"),
]


class Task(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    number: PositiveInt
    title: str = Field(min_length=1)
    kind: str
    metrics: list[_MetricEntry] = Field(min_length=1)
    rank_by: str
    direction: Direction
    format: str = "table"
    accepts: list[Literal["repo", "model", "file"]] = Field(["repo"], min_length=1)
    published_splits: list[Literal["public", "private"]] = []
    # What those who have signed can download. A train split's licence may forbid that.
    downloads: list[Literal["sample", "train"]] = ["sample"]
    final_split: Literal["public", "private"] = "private"
    # "with_public" lets every submission meet the private rows, and so carry a little of them out.
    private_run: Literal["after_close", "with_public"] = "after_close"
    unofficial: bool = False
    # By default its kind's.
    starter: str = "plain"
    groups: list[_GroupEntry] = ["question_type"]
    # The score of a group with fewer cases would tell the public which single answers were right.
    least_group: PositiveInt = 10
    extra_columns: list[str] = []
    # The task whose rows it asks, and whose keys it takes over.
    track_of: PositiveInt | None = None
    # What a run gets of a case: all, nothing, or the view of this name.
    gives: Annotated[str, matching(r"\w{1,40}", "one word of up to 40 characters")] = ALL
    tools: Annotated[str, AfterValidator(check_tools_path)] = ""
    # Rounds of calls for each row.
    tool_steps: int = Field(5, ge=1, le=50)
    asking: AskingTable = AskingTable()
    limits: Limits = Limits()
    # About how many rows one step answers.
    shard_rows: PositiveInt = 5000
    quota: Quota = Quota()
    final_entries: PositiveInt = 1
    # What an entry may declare itself as, such as "ensemble".
    labels: list[str] = []
    blind_baseline: bool = True
    # Whether a run gets up to a tenth more rows where its image reliance needs them.
    control_rows: bool = True
    # Ours by their names. Any other is a column of the source, which names a variant of the row's image.
    perturbations: list[Annotated[str, AfterValidator(plain_name)]] = Field([], max_length=8)
    # `model`, `model@revision` or a folder.
    encoder: str = ""
    ssim_without_vision: bool = False
    # Which one to take of a source that has several.
    language: Annotated[str, matching("[a-z]{2}", "two small letters, such as en")] = "en"
    # What experts rate an answer on, from 1 to 5. By default, what suits the kind.
    review_scales: list[
        Annotated[str, matching("[a-z][a-z_]{0,39}", "a name such as clinical_relevance")]
    ] = Field([], max_length=9)
    _resolved: dict[str, Measure] = PrivateAttr({})
    _toolbox: Toolbox | None = PrivateAttr(None)

    @property
    def toolbox(self) -> Toolbox | None:
        """None without tools, and in a participant's copy."""
        return self._toolbox

    @property
    def main_number(self) -> int:
        """Of the task that holds its rows."""
        return self.track_of or self.number

    @property
    def dimensions(self) -> list[str]:
        """The columns that scores are broken down by."""
        return list(dict.fromkeys(group if isinstance(group, str) else group.column for group in self.groups))

    @property
    def own_perturbations(self) -> list[str]:
        return [name for name in self.perturbations if name not in PERTURBATIONS]

    @property
    def gives_one_view(self) -> bool:
        return self.gives not in (ALL, NOTHING)

    @property
    def task_kind(self) -> TaskKind:
        return KINDS[self.kind]

    @property
    def runs_jobs(self) -> bool:
        """Whether it accepts anything that runners must run."""
        return any(entrant != "file" for entrant in self.accepts)

    @property
    def is_slow_to_score(self) -> bool:
        return any(metric.reads != "text" or metric.is_slow for metric in self.scorers)

    @property
    def scores_readings(self) -> bool:
        return any(isinstance(metric, Metric) and metric.scores_reading for metric in self.scorers)

    @property
    def ranking_metric(self) -> Measure:
        return next(metric for metric in self.scorers if metric.name == self.rank_by)

    @property
    def scored_by(self) -> Measure:
        """The metric that image reliance is taken of: the ranking one, or the first where reliance ranks."""
        others = (metric for metric in self.scorers if metric.name != RELIANCE)
        return next(others) if self.rank_by == RELIANCE else self.ranking_metric

    @property
    def ranking_parts(self) -> list[Measure]:
        """The metric that ranks or, if that is a mean, those that it averages."""
        names = getattr(self.scored_by, "weights", [self.scored_by.name])
        return [metric for metric in self.scorers if metric.name in names]

    @property
    def has_reliance(self) -> bool:
        """Image reliance is taken of a metric of replies, which can be given to other rows' images."""
        return self.scored_by.reads == "text"

    @property
    def has_control_rows(self) -> bool:
        """A file has none, so where reliance ranks files and repos together, no entry has."""
        ways = "file" not in self.accepts if self.rank_by == RELIANCE else self.runs_jobs
        return self.control_rows and ways and self.has_reliance

    @property
    def scorers(self) -> list[Measure]:
        return [
            METRICS[metric] if isinstance(metric, str) else self._resolved[metric.label]
            for metric in self.metrics
        ]

    @property
    def metric_ids(self) -> list[str]:
        return [metric if isinstance(metric, str) else metric.family for metric in self.metrics]

    @property
    def metric_tables(self) -> list[MetricTable]:
        return [metric for metric in self.metrics if isinstance(metric, MetricTable)]

    def variants(self, kind: type[_Inner]) -> list[tuple[Variant, _Inner]]:
        """Its metrics of one class, such as its judges."""
        own = (metric for metric in self.scorers if isinstance(metric, Variant))
        return [(metric, metric.inner) for metric in own if isinstance(metric.inner, kind)]

    @property
    def answers_file(self) -> str:
        """What a repo may hold in place of a script."""
        return self.task_kind.answers_file(self.number) if "file" in self.accepts else ""

    @property
    def shown_columns(self) -> tuple[str, ...]:
        return (*self.task_kind.columns, *self.extra_columns)

    @property
    def sign(self) -> int:
        return sign_of(self.direction)

    def grouped(self, items: Sequence[Item]) -> Sequence[Item]:
        """With numbers in the groups of their edges. A change of the edges so needs no import."""
        numbers = [group for group in self.groups if isinstance(group, Edges)]
        return [grouped(item, numbers) for item in items] if numbers else items

    def given(self, item: Item) -> Item:
        return as_given(item, self.gives)

    def can_measure(self, metric: Measure) -> bool:
        return self.task_kind.has_regions or not metric.needs_regions

    def why_unfit(self, metric: Measure) -> str:
        return (
            f"{metric.title} compares marked regions, which this kind of task lacks, so nobody would "
            "get a score. Choose another metric, or the kind with explained answers"
        )

    def require_models(self) -> None:
        if not self.task_kind.takes_models:
            raise InputError(f"A model only answers questions, and task {self.number} asks for other things.")

    def rows_a_run(self, split_sizes: Collection[int]) -> int:
        return sum(split_sizes) if self.private_run == "with_public" else max(split_sizes, default=0)

    @model_validator(mode="before")
    @classmethod
    def _lists_reliance(cls, task: Any) -> Any:
        """Every task has it, so it can rank without being listed."""
        metrics = task.get("metrics") if isinstance(task, dict) else None
        if not isinstance(metrics, list) or not metrics:
            return task
        others = [metric for metric in metrics if metric != RELIANCE]
        if not others:
            raise ValueError(f"{RELIANCE} is taken of another metric, and there is none")
        return task | {"metrics": [*others, RELIANCE] if task.get("rank_by") == RELIANCE else others}

    @model_validator(mode="before")
    @classmethod
    def _starts_as_its_kind(cls, task: Any) -> Any:
        kind = KINDS.get(str(task.get("kind"))) if isinstance(task, dict) else None
        if not kind:
            return task
        return {"starter": "agent" if task.get("tools") and kind.takes_models else kind.light_starter} | task

    @model_validator(mode="after")
    def _finds_its_tools(self, info: ValidationInfo) -> Self:
        if self.gives == NOTHING and not self.tools:
            raise ValueError(f'with gives = "{NOTHING}", a run needs tools to learn anything of a case')
        if (self.tools or self.gives != ALL) and self.task_kind.source != "questions":
            raise ValueError(
                f"a task of kind {self.kind!r} has no cases, so it takes neither tools nor gives"
            )
        if self.tools and info.context:
            path = info.context / self.tools
            self._toolbox = Toolbox(path.parent, path.name)
        return self

    @model_validator(mode="after")
    def _resolve_tables(self, info: ValidationInfo) -> Self:
        known: dict[str, Measure] = {
            METRICS[metric].name: METRICS[metric] for metric in self.metrics if isinstance(metric, str)
        }
        for table in sorted(
            self.metric_tables, key=lambda table: (bool(table.mean), table.id == WORST_GROUP)
        ):
            known[table.label] = self._resolved.get(table.label) or table.resolve(info.context, known)
        self._resolved = known
        better = self.ranking_metric.direction
        if better != self.direction:
            raise ValueError(
                f"a {better} {self.rank_by} is better, so this direction would rank the worst first"
            )
        return self

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for name, metric in zip(self.metric_ids, self.scorers, strict=True):
            if metric.reads not in self.task_kind.forms:
                raise ValueError(f"the metric {name!r} cannot score a task of kind {self.kind!r}")
            if metric.reads == "encoder" and not self.encoder:
                raise ValueError(f'the metric {name!r} needs encoder, such as "{USUAL_ENCODER}"')
        # One that does not rank only has an empty column, so a challenge that lists it still opens.
        if not any(map(self.can_measure, self.ranking_parts)):
            raise ValueError(self.why_unfit(self.scored_by))
        if "file" in self.accepts and self.scored_by.reads != "text":
            raise ValueError(
                Message(
                    setting("accepts"),
                    f' cannot hold "file" for {self.kind}: the portal must see them being made',
                )
            )
        if "model" in self.accepts and not self.task_kind.takes_models:
            raise ValueError(
                Message(
                    setting("accepts"),
                    f' cannot hold "model" for {self.kind}: a model only answers questions',
                )
            )
        if self.perturbations and not (self.runs_jobs and "question" in self.task_kind.columns):
            raise ValueError("perturbations need a task that runs submissions, and asks them questions")
        if "turn" in self.perturbations and {"dice", "iou"} & set(self.metric_ids):
            raise ValueError('the perturbation "turn" would move the regions that dice and iou compare')
        for worst in (metric for metric in self.scorers if isinstance(metric, WorstGroup)):
            if not self.dimensions or set(worst.dimensions) - set(self.dimensions):
                raise ValueError(f"{worst.name} needs groups, and the task's groups must list each of them")
        self.asking.check_columns(self.shown_columns)
        return self

    @field_validator("kind")
    @classmethod
    def _kind_exists(cls, kind: str) -> str:
        if kind not in KINDS:
            raise ValueError(f"{kind!r} is not one of {', '.join(KINDS)}")
        return kind

    @field_validator("metrics", mode="before")
    @classmethod
    def _as_tables(cls, metrics: object) -> object:
        """An id that is not a plain metric's is short for a table, which says what is wrong with it."""
        if not isinstance(metrics, list):
            return metrics
        return [
            {"id": metric} if isinstance(metric, str) and metric not in METRICS else metric
            for metric in metrics
        ]

    @field_validator("metrics")
    @classmethod
    def _names_differ(cls, metrics: list[str | MetricTable]) -> list[str | MetricTable]:
        names = list(map(_name_of, metrics))
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two metrics would be called {repeated[0]!r}; keep one, or give one a name")
        return metrics

    @field_validator("rank_by")
    @classmethod
    def _ranks_by_its_own_metric(cls, rank_by: str, info: ValidationInfo) -> str:
        names = list(map(_name_of, info.data.get("metrics", ())))
        if names and rank_by not in names:
            raise ValueError(f"{rank_by!r} is not among this task's metrics ({', '.join(names)})")
        return rank_by

    @field_validator("extra_columns")
    @classmethod
    def _named_as_on_import(cls, columns: list[str]) -> list[str]:
        return [plain_name(column) for column in columns]

    @field_validator("extra_columns")
    @classmethod
    def _columns_are_free(cls, columns: list[str]) -> list[str]:
        if taken := _RESERVED_COLUMNS.intersection(columns):
            raise ValueError(f"{min(taken)!r} cannot be given to scripts as a further column")
        return columns


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    name: str = Field(min_length=1)
    about: str = ""
    pages: list[Page] = Field([], max_length=20)
    synthetic: bool = False
    seed: int = 0
    # What the board has one row for.
    ranks: Literal["teams", "models"] = "teams"
    models: ModelRules = ModelRules()
    base_requirements: RequirementLines = ["numpy", "pillow"]
    python: Annotated[str, matching(r"(3\.(9|[1-9][0-9]))?", "a version from 3.9 on, such as 3.11")] = ""
    packages_as_of: date | None = Field(None, strict=False)
    shared_models: list[Annotated[str, matching(REPO_ID, "owner/name")]] = []
    allowed_hosts: list[
        Annotated[str, matching(r"(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?", "a host, such as example.org")]
    ] = []
    # Scripts from older templates ask the Hub for these, and are given their inputs instead.
    redirected_datasets: list[Annotated[str, matching(REPO_ID, "owner/name")]] = []
    redirected_prompts_file: str = ""
    registration: RegistrationRules = RegistrationRules()
    # Whether participants can download the hidden questions and images of the tasks that take run files.
    hands_out_questions: bool = False
    phases: Phases = [Phase(name="main")]
    tasks: list[Task] = Field(min_length=1)

    @field_validator("tasks", mode="before")
    @classmethod
    def _tracks_inherit(cls, tasks: object) -> object:
        return with_inherited_keys(tasks) if isinstance(tasks, list) else tasks

    @model_validator(mode="after")
    def _tracks_are_measured_alike(self) -> Self:
        for track in self.tasks:
            main = self.task(track.main_number)
            if differing := [key for key in SHARED_KEYS if getattr(track, key) != getattr(main, key)]:
                raise ValueError(
                    f"task {track.number} is a track of {main.number}, and must share its {differing[0]}"
                )
        return self

    @model_validator(mode="after")
    def _tools_hold_no_metric(self, info: ValidationInfo) -> Self:
        """A metric's files may hold references, and the tools' go to runners."""
        boxes = [task.toolbox for task in self.tasks if task.toolbox]
        tables = [table for task in self.tasks for table in task.metric_tables] if boxes else []
        for table, box in product(tables, boxes):
            if any(path.is_relative_to(box.folder) for path in table.files(info.context or Path())):
                raise ValueError(
                    f"the metric {table.label} has files in {box.folder.name}/, all of which goes to the "
                    "runners with the tools. Give each a folder of its own"
                )
        return self

    @field_validator("tasks")
    @classmethod
    def _numbers_differ(cls, tasks: list[Task]) -> list[Task]:
        if len({task.number for task in tasks}) < len(tasks):
            raise ValueError("two tasks have the same number")
        return tasks

    @field_validator("tasks")
    @classmethod
    def _do_without_vision(cls, tasks: list[Task]) -> list[Task]:
        ssim = {"metrics": ["ssim"], "rank_by": "ssim", "direction": "higher", "encoder": ""}
        return [t.model_copy(update=ssim) if t.ssim_without_vision and not has_vision() else t for t in tasks]

    @model_validator(mode="after")
    def _phases_name_its_tasks(self) -> Self:
        numbers = {task.number for task in self.tasks}
        for phase in self.phases:
            if unknown := set(phase.tasks) - numbers:
                raise ValueError(f"the phase {phase.name} names task {min(unknown)}, and there is none")
        return self

    @property
    def asked_base(self) -> BaseEnvironment:
        return BaseEnvironment(
            requirements=tuple(self.base_requirements), python=self.python, packages_as_of=self.packages_as_of
        )

    @property
    def ranks_models(self) -> bool:
        return self.ranks == "models"

    @property
    def takes_anyones_models(self) -> bool:
        return self.ranks_models if self.models.from_anyone is None else self.models.from_anyone

    @property
    def final_phase(self) -> str:
        """The last one that counts."""
        return ([phase for phase in self.phases if phase.counts] or self.phases)[-1].name

    @property
    def renamed_phases(self) -> dict[str, str]:
        """Each phase's name, by its earlier ones."""
        return {earlier: phase.name for phase in self.phases for earlier in phase.earlier_names}

    def tracks_of(self, task: int) -> list[Task]:
        """All that ask this task's rows, the one that holds them first."""
        main = self.task(self.task(task).main_number)
        return [main, *(track for track in self.tasks if track.track_of == main.number)]

    def phases_with(self, task: int) -> list[Phase]:
        return [phase for phase in self.phases if phase.has_task(task)]

    def final_phase_of(self, task: int) -> str:
        counting = [phase.name for phase in self.phases_with(task) if phase.counts]
        return counting[-1] if counting else self.final_phase

    def require_phase(self, name: str) -> str:
        names = [phase.name for phase in self.phases]
        if name not in names:
            raise InputError(f"{self.name} has no phase {name[:80]!r}. Its phases are: {', '.join(names)}.")
        return name

    def task(self, number: int) -> Task:
        for task in self.tasks:
            if task.number == number:
                return task
        numbers = ", ".join(str(task.number) for task in self.tasks)
        raise InputError(f"{self.name} has no task {number}. Its tasks are: {numbers}.")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(
                tomllib.loads(path.read_text(encoding="utf-8-sig")), context=path.parent.resolve()
            )
        except OSError as error:
            raise InputError(path, f" cannot be read: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(path, " is not UTF-8 text. Save it as UTF-8.") from None
        except ValidationError as error:
            problems = (Message("\n  ", describe_problem(problem)) for problem in error.errors())
            raise InputError(path, " needs mending:", *problems) from None
        except (ValueError, RecursionError) as error:
            raise InputError(path, f" is not valid TOML: {error}.") from None


_TABLES: tuple[type[BaseModel], ...] = (
    *(Config, Task, Limits, Quota, RegistrationRules, Phase, Page, MetricTable),
    *(AskingTable, PromptLine, ModelRules, Edges),
)


def config_error(error: ValidationError, document: Mapping[str, Any]) -> InputError:
    """For a document that an organizer has just edited, and that is not in the file yet."""
    problems = (describe_problem(problem, document) for problem in error.errors()[:5])
    return InputError(joined(". ", problems), ".")


def describe_problem(problem: Any, document: Mapping[str, Any] = {}) -> Message:
    keys = tuple(key for key in problem["loc"] if key not in ("=id", "=table"))
    if not keys:
        return Message(_cause_of(problem))
    number = None
    if keys[0] == "tasks" and keys[1:]:
        with suppress(LookupError, TypeError):
            number = document["tasks"][keys[1]]["number"]
    return Message(Setting(keys, number), ": ", _cause_of(problem))


def _cause_of(problem: Any) -> str:
    if problem["type"] == "missing":
        return "is required"
    if problem["type"] == "extra_forbidden":
        known = [key for table in _TABLES for key in table.model_fields]
        name = problem["loc"][-1]
        if name in known:
            return "belongs in another table"
        near = get_close_matches(name, known, n=1)
        return "is not a setting" + (f"; did you mean {near[0]}?" if near else "")
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    return f"{problem['msg']}, not {problem['input']!r}"
