"""From an uploaded table to splits: its columns are confirmed, the rows looked at, and then applied."""

import json
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel

from evaluator.audit.findings import audit, auditable_splits
from evaluator.benchmarks.image_cells import IMAGE_EXTENSION
from evaluator.challenge.config import Config
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, MedVQAError, NotAllowed, counted
from evaluator.importing.importer import import_source
from evaluator.importing.sources import Source
from evaluator.importing.splits import parse_shares
from evaluator.importing.staging import apply_staged, discard_staged, keep_only, splits_stamp, staged_copy
from evaluator.items import HIDDEN_SPLITS, Item, Split
from evaluator.messages import Fix, Message, OnServer
from evaluator.scoring.bounds import Bounds
from evaluator.scoring.readiness import check_challenge, judge_costs
from evaluator.tables.rows import LacksColumns
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.setting_up.folder import at_workbench, keep_in_storage, reopen
from portal.setting_up.headers import NO_COLUMN, Header, header_of
from portal.setting_up.uploads import counter, forget_steps, progress_file, start_step, tables, uploads_folder

_FIRST_CUT, _LATER_CUT = "sample=2,public=49,private=49", "public=50,private=50"
_SHOWN_ROWS = 4
# In a packed table.
_LEAST_ROW_BYTES = 20


class Choice(BaseModel):
    task: int
    table: str


class Order(Choice):
    # If empty: all three splits, or the hidden ones where a phase is added to a task that has its sample.
    cut: str = ""
    # By role, and `case`. An empty one is found by its name, and "-" means that there is none.
    columns: dict[str, str] = {}
    questions: str = ""
    phase: str = ""
    append: bool = False
    recut: bool = False
    skip_missing: bool = False


@dataclass(frozen=True)
class ShownRow:
    question: str
    image_name: str
    # A line of `metadata.jsonl`, and what a script never gets.
    seen: str
    references: tuple[str, ...]
    images: list[str]


@dataclass(frozen=True)
class Staged:
    order: Order
    sizes: list[str]
    notes: list[str]
    rows: list[ShownRow]
    stamp: str
    files: dict[str, Path]


@dataclass(frozen=True)
class Progress:
    # What is under way, or why the last step failed.
    working: str = ""
    problem: str = ""
    header: Header | None = None
    staged: Staged | None = None


def progress(portal: Portal, actor: Actor) -> Progress:
    actor.require_organizer()
    draft = portal.import_draft
    steps: dict[str, Future[Any]] = {
        f"Unpacking {name}": step for name, step in draft.unpacking.copy().items()
    }
    if draft.step:
        steps[draft.title] = draft.step
    for title, step in steps.items():
        if not step.done():
            with suppress(FileNotFoundError):
                title = f"{title}: {progress_file(portal).read_text()}"
            return Progress(working=title, header=draft.header)
    for title, step in steps.items():
        if error := step.exception():
            return Progress(problem=_problem(title, error), header=draft.header)
    importing = steps.get(draft.title)
    return Progress(header=draft.header, staged=importing.result() if importing else None)


def _problem(title: str, error: BaseException) -> str:
    if isinstance(error, LacksColumns):
        return Message(str(error), " ", Fix.NAME_COLUMN.of(role=error.first))
    if isinstance(error, MedVQAError):
        return str(error)
    return Message(f"{title} failed. ", OnServer(repr(error)))


def read_header(portal: Portal, actor: Actor, choice: Choice) -> None:
    with at_workbench(portal, actor):
        number, path = portal.challenge.config.task(choice.task).number, _table(portal, choice.table)
        forget_steps(portal)
        size = path.stat().st_size
        bounds = Bounds.for_file(path.name, size=size, rows=size // _LEAST_ROW_BYTES)
        header = portal.scorer.call_within(bounds, header_of, number, path)
        portal.import_draft.header = replace(header, table=choice.table)


def start_import(portal: Portal, actor: Actor, order: Order) -> None:
    with at_workbench(portal, actor):
        parse_shares(order.cut or _FIRST_CUT)
        _require_phase(portal, order.phase)
        columns = {role: "" if name == NO_COLUMN else name for role, name in order.columns.items() if name}
        path = _table(portal, order.table)
        source = Source(
            str(path),
            # An upload-only task needs no images.
            uploads_folder(portal) if _has_images(portal, order.task) else None,
            cluster_by=columns.pop("case", ""),
            columns=columns,
            questions=_table(portal, order.questions) if order.questions else None,
            skip_missing=order.skip_missing,
            is_confined=True,
        )
        start_step(portal, f"Importing {path.name}", partial(_stage_apart, portal, order, source))


def apply_import(portal: Portal, actor: Actor) -> None:
    with at_workbench(portal, actor):
        staged = progress(portal, actor).staged
        if not staged:
            raise InputError("No import is waiting to be applied.")
        _require_phase(portal, staged.order.phase)
        folder = portal.challenge.folder
        with FileLock(folder / "data/import.lock"):
            if staged.stamp != splits_stamp(folder) or not all(map(Path.exists, staged.files.values())):
                raise InputError("The splits have changed since this import was made. Import again.")
            keep_in_storage(portal, staged.files)
            detail = f"task {staged.order.task}, from {staged.order.table}. {'; '.join(staged.sizes)}"
            with organizing(portal, actor, "splits imported", detail):
                apply_staged(folder)
        reopen(portal)


def discard_import(portal: Portal, actor: Actor) -> None:
    with at_workbench(portal, actor):
        portal.import_draft.step = None
        discard_staged(portal.challenge.folder)


def staged_images(portal: Portal, actor: Actor, row: int) -> list[str]:
    staged = progress(portal, actor).staged
    if not staged or row >= len(staged.rows) or not staged.rows[row].images:
        raise NotAllowed("No waiting import has such a row.")
    return staged.rows[row].images


def _require_phase(portal: Portal, phase: str) -> None:
    """A split whose phase the file lacks would keep the folder from opening."""
    if phase:
        portal.challenge.config.require_phase(phase)


def _table(portal: Portal, name: str) -> Path:
    if name not in tables(portal):
        raise InputError(f"{name[:100]!r} is not among the uploaded tables.")
    return uploads_folder(portal) / name


def _has_images(portal: Portal, task: int) -> bool:
    others = (path for path in uploads_folder(portal).rglob("*") if IMAGE_EXTENSION.search(path.name))
    return portal.challenge.config.task(task).runs_jobs or any(others)


def _stage_apart(portal: Portal, order: Order, source: Source) -> Staged:
    with portal.scorer.apart() as scorer:
        return scorer.call(_stage, portal.challenge.config, order, source, progress_file(portal))


def _stage(challenge: Challenge, config: Config, order: Order, source: Source, progress: Path) -> Staged:
    stamp, staged = splits_stamp(challenge.folder), staged_copy(challenge.with_config(config))
    task = staged.config.task(staged.config.task(order.task).main_number)
    how = order.model_dump(include={"phase", "append", "recut"})
    keeps_sample = bool(order.phase and not order.cut and staged.imported(SplitId(task.number, Split.SAMPLE)))
    shares = parse_shares(order.cut or (_LATER_CUT if keeps_sample else _FIRST_CUT))
    done = import_source(
        staged,
        task,
        source,
        shares,
        overwrite=True,
        keeps_sample=keeps_sample,
        on_image=counter(progress),
        **how,
    )
    check_challenge(staged)
    notes = [*done.notes, *judge_costs(staged, task)]
    if hidden := auditable_splits(staged, task.number, order.phase or staged.config.final_phase):
        found = audit(staged, hidden)
        notes += [*found.warnings(), found.gaps()[-1]]
    if done.withheld:
        notes.append(f"Scripts will not see these columns: {', '.join(done.withheld)}.")
    items = [item for own in done.splits.values() for item in own]
    files = keep_only(
        staged, (SplitId(task.number, s, order.phase if s in HIDDEN_SPLITS else "") for s in done.splits)
    )
    # Rows that were there before may have their media on the runners.
    media = filter(Path.exists, {challenge.media / name for item in items for name in item.files})
    for path in (*media, *challenge.folder.glob("data/features/[!.]*")):
        files[path.relative_to(challenge.folder).as_posix()] = path
    sizes = [
        f"{split}: {counted(len(own), 'row')}, {counted(len({item.case for item in own}), 'case')}"
        for split, own in done.splits.items()
    ]
    return Staged(
        order, sizes, notes, _shown(staged, order.task, items[:: 1 + len(items) // _SHOWN_ROWS]), stamp, files
    )


def _shown(challenge: Challenge, number: int, items: list[Item]) -> list[ShownRow]:
    task = challenge.config.task(number)
    if task.task_kind.can_lay_out(items):
        lines = task.task_kind.manifest(items, task.extra_columns, task.limits).metadata.splitlines()
        seen = list(map(json.loads, lines))
    else:
        seen = [
            {"id": item.key} | task.task_kind.visible(item, task.extra_columns, task.limits) for item in items
        ]
    return [
        ShownRow(
            question=str(row.get("question") or row.get("prompt") or ""),
            image_name=item.image_key if item.has_image_name else "",
            seen=json.dumps(row, ensure_ascii=False),
            references=item.references,
            images=item.images or list(item.reference_media),
        )
        for row, item in zip(seen, items, strict=True)
    ]
