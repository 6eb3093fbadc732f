"""Results from papers, shown beside the entries as "reported, not run here"."""

import re
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import cast

from sqlalchemy import delete

from evaluator.benchmarks import format_of
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import questions_checksum
from evaluator.errors import InputError
from evaluator.items import Split
from evaluator.metrics.base import Measure
from evaluator.scoring.bounds import Bounds
from evaluator.tables import read_table
from evaluator.tables.rows import Columns, Row, plain_name
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.entrants.facts import Access, ModelFacts, Training
from portal.store.tables import ReportedResult
from portal.submissions.phases import current_or_next
from portal.submissions.uploads import safe_name
from portal.submissions.visibility import DECIMALS

_MOST_ROWS = 500
# For the rows of a view that the task would give, had it been imported.
_NO_TRACK = 0
_SIZE = re.compile(r"(?i)~?(\d{1,4}(?:[.,]\d{1,2})?) ?([MBT])")
_UNITS = {"M": 1e6, "B": 1e9, "T": 1e12}
_ACCESS = {"api": r"(?i)api|closed|proprietary", "open": r"(?i)open", "gated": r"(?i)gated"}
_TRAINING = {"zero-shot": r"(?i)zero.?shot|0.?shot", "fine-tuned": r"(?i)fine.?tun|s?ft$"}


def import_reported(
    portal: Portal,
    actor: Actor,
    number: int,
    *,
    name: str,
    content: bytes,
    columns: str,
    percent: bool,
    of_rows: int = 0,
) -> str:
    """It replaces the task's earlier ones, and returns what was done.

    `columns` is like `accuracy=overall, recognition=recog`.

    `of_rows` is how many questions the paper's figures are of.
    """
    actor.require_organizer()
    task = portal.task(number)
    groups = {
        plain_name(group): (dimension, group)
        for test_set in portal.challenge.test_sets(number)
        for item in test_set.items
        for dimension in task.dimensions
        for group in item.groups.get(dimension, ())
        if item.split == Split.PUBLIC
    }
    usual = {
        "model": "model name team algorithm system method",
        "label": "label input",
        "params": "params parameters size",
        "licence": "licence license",
        "access": "access",
        "training": "training setting",
        **{metric.name: f"{metric.name} {plain_name(metric.title)}" for metric in task.scorers},
    }
    usual[_published_metric(task).name] += " overall score"
    chosen = {
        plain_name(ours): theirs.strip()
        for ours, _, theirs in (p.partition("=") for p in columns.split(",") if p.strip())
    }
    # A metric may be named as in the challenge file.
    names = {plain_name(own): metric.name for own, metric in zip(task.metric_ids, task.scorers, strict=True)}
    chosen = {ours if ours in usual else names.get(ours, ours): theirs for ours, theirs in chosen.items()}
    if task.rank_by in chosen and plain_name(chosen[task.rank_by]) in ("overall", "score"):
        chosen.setdefault(_published_metric(task).name, chosen[task.rank_by])
    # A column that stands for two metrics is read once, as the first.
    role_of = {theirs: ours for ours, theirs in reversed(chosen.items())}
    if unknown := chosen.keys() - usual.keys() - groups.keys():
        raise InputError(f"{min(unknown)!r} is not one of {', '.join([*usual, *list(groups)[:12]])}.")
    read_as = {ours: theirs for theirs, ours in role_of.items()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, safe_name(name))
        path.write_bytes(content)
        bounds = Bounds.for_file(path.name, size=len(content), rows=_MOST_ROWS)
        table = portal.scorer.call_within(
            bounds,
            _read,
            path,
            Columns(usual, ["model", "|".join(metric.name for metric in task.scorers)], read_as),
        )
    for row in table:
        row.cells.update({ours: row.cells.get(role_of[theirs]) for ours, theirs in chosen.items()})
    scale, ranks_models = 100 if percent else 1, portal.challenge.config.ranks_models
    rows = [_result(task, row, groups, scale, ranks_models=ranks_models) for row in table]
    tracks = _tracks_by_name(portal.challenge, task)
    for result, row in zip(rows, table, strict=True):
        named = (row.text(column).lower() for column in ("mode", "label"))
        result.task = next((tracks[name] for name in named if name in tracks), number)
    homeless = sum(result.task == _NO_TRACK for result in rows)
    rows = [result for result in rows if result.task != _NO_TRACK]
    test_set = _test_set_of_size(portal, number, of_rows)
    for result in rows:
        result.test_set = test_set
    with organizing(portal, actor, "reported results imported", f"task {number}: {len(rows)} rows") as action:
        own = (track.number for track in portal.challenge.config.tasks if track.track_of == number)
        tasks = {number, *own, *(result.task for result in rows)}
        action.session.execute(delete(ReportedResult).where(ReportedResult.task.in_(tasks)))
        action.session.add_all(rows)
    waiting = sum(bool(portal.challenge.lacks(result.task)) for result in rows)
    message = f"{len(rows) - waiting} results are on the board."
    if waiting + homeless:
        message += f" {waiting + homeless} more are of tracks that are not open."
    return f"{message} {_how_many_rank(task, rows, test_set)}" if ranks_models else message


def _tracks_by_name(challenge: Challenge, task: Task) -> dict[str, int]:
    """Each track's number, under the names that a paper's table may have for it."""
    tracks = challenge.config.tracks_of(task.number)
    if len(tracks) == 1:
        return {}
    # The first wins, where it gives the view of another.
    numbers = {challenge.track_name(track.number).lower(): track.number for track in reversed(tracks)}
    if numbers.pop("", None) is None and tracks[0].gives_one_view:
        numbers.setdefault(tracks[0].gives, _NO_TRACK)
    aliases = format_of(task).track_names.items()
    return {alias: numbers[name] for alias, name in aliases if name in numbers} | numbers


def _how_many_rank(task: Task, results: list[ReportedResult], test_set: str) -> str:
    if not test_set:
        return "None is ranked, since the number of questions in the paper's test set is not this board's."
    ranked = sum(task.rank_by in result.scores for result in results)
    if ranked == len(results):
        return "All are ranked."
    fix = f"name its column, as in {task.rank_by}=overall"
    return f"{ranked} are ranked. The others have no {task.rank_by}: {fix}."


def remove_reported(portal: Portal, actor: Actor, number: int) -> None:
    with organizing(portal, actor, "reported results removed", f"task {number}") as action:
        tasks = [task.number for task in portal.challenge.config.tasks if task.track_of == number]
        action.session.execute(delete(ReportedResult).where(ReportedResult.task.in_([number, *tasks])))


def _test_set_of_size(portal: Portal, task: int, rows: int) -> str:
    """The checksum, as it was imported, of the public split with so many rows. The current one is first."""
    challenge, phases = portal.challenge, portal.challenge.config.phases_with(task)
    for phase in (current_or_next(phases, portal.now()) or phases[-1], *phases):
        items = challenge.imported(challenge.split_in(task, Split.PUBLIC, phase.name))
        if items and len(items) == rows:
            return questions_checksum(items)
    return ""


def _published_metric(task: Task) -> Measure:
    """A paper's overall figure is in the benchmark's own metric, even where ours ranks."""
    official = (metric for metric in (task.ranking_metric, *task.scorers) if metric.is_official)
    return next(official, task.ranking_metric)


def _read(_: Challenge, path: Path, columns: Columns) -> list[Row]:
    rows = list(read_table(path, columns))
    if not 0 < len(rows) <= _MOST_ROWS:
        raise InputError(f"The table has {len(rows):,} rows, and may have 1 to {_MOST_ROWS}.")
    return rows


def _result(
    task: Task, row: Row, groups: dict[str, tuple[str, str]], scale: int, *, ranks_models: bool
) -> ReportedResult:
    def score(column: str, limits: tuple[float, float]) -> float | None:
        value = row.decimal(column)
        if value is None:
            return None
        value /= 1 if row.text(column).endswith("%") else scale
        if not limits[0] <= value <= limits[1]:
            raise row.error(
                f"the {column} {row.text(column)} is not from {limits[0]:g} to {limits[1]:g}. Say so if the "
                "table is in percent"
            )
        return round(value, DECIMALS)

    if row.text("model").lower().rstrip(":") in ("total", "sum", "average", "mean"):
        raise row.error(f"{row.text('model')!r} is not a model. Remove that row")
    scores = {m.name: value for m in task.scorers if (value := score(m.name, m.range)) is not None}
    if not scores:
        raise row.error(f"the {_published_metric(task).name} is missing")
    # Its groups are in the ranking metric where it gives that, and otherwise in its first.
    groups_metric = next(metric for metric in (task.ranking_metric, *task.scorers) if metric.name in scores)
    by_group: dict[str, dict[str, float]] = {}
    for column, (dimension, group) in groups.items():
        value = score(column, groups_metric.range)
        if value is not None:
            by_group.setdefault(dimension, {})[group] = value
    # A board of models shows the size by itself.
    noted = ("mode", "source") if ranks_models else ("mode", "params", "source")
    notes = [f"{column}: {row.text(column)}" for column in noted if row.text(column).strip("-")]
    return ReportedResult(
        task=task.number,
        team=" ".join(row.text("model", required=True).split())[:100],
        scores=scores,
        by_group=by_group,
        label=row.text("label")[:60],
        method="; ".join(notes)[:500],
        model=asdict(_facts(row)),
    )


def _facts(row: Row) -> ModelFacts:
    """What a paper's table does not say stays empty."""
    size = _SIZE.match(row.text("params"))
    access = next((kind for kind, words in _ACCESS.items() if re.match(words, row.text("access"))), "")
    training = next((kind for kind, words in _TRAINING.items() if re.match(words, row.text("training"))), "")
    return ModelFacts(
        parameters=round(float(size[1].replace(",", ".")) * _UNITS[size[2].upper()]) if size else None,
        licence=row.text("licence").strip("-").lower()[:60],
        access="api" if row.text("params").lower() == "api" else cast(Access, access),
        training=cast(Training, training),
    )
