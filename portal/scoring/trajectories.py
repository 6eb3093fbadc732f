"""Showing a run's calls of tools: the rehearsal's to its team, and the hidden rows' to the organizers."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from evaluator.errors import NotAllowed
from evaluator.items import Item, Split
from evaluator.perturbing.design import CHANGED_KEY
from evaluator.reliance.controls import CONTROL_KEY
from evaluator.running.tools.trajectory import Call, Trajectory
from portal.accounts.actors import Actor
from portal.accounts.audit import note_reading
from portal.context import Portal
from portal.runs.outputs import stored_output
from portal.runs.summary import steps_of
from portal.store.files import asked_key, output_key, sample_keys_key, sample_replies_key, trajectory_key
from portal.store.tables import Run, StepKind
from portal.submissions.history import visible_run

ROWS_A_PAGE = 20


class _Part(NamedTuple):
    """The rehearsal or a shard."""

    file: str
    # By index.
    keys: list[str]


class ShownCall(NamedTuple):
    call: Call
    # None where it had no image, or the record was too full to keep that.
    image: bytes | None


@dataclass(frozen=True)
class ShownRow:
    # A team is told the index, since a key may be the source's name for the row.
    name: str
    question: str
    calls: list[ShownCall]
    answer: str | None
    reference: str


@dataclass(frozen=True)
class TrajectoryPage:
    submission: int
    all_rows: int
    rows: list[ShownRow]

    @property
    def pages(self) -> int:
        return -(-self.all_rows // ROWS_A_PAGE)


def trajectory_page(portal: Portal, actor: Actor, run_id: int, page: int, *, hidden: bool) -> TrajectoryPage:
    run, parts = _parts_of(portal, actor, run_id, hidden=hidden)
    items, answers = _items_of(portal, run, hidden=hidden), _answers_of(portal, run, hidden=hidden)
    first, rows, rows_before = (page - 1) * ROWS_A_PAGE, [], 0
    for part in parts:
        indexes = range(max(0, first - rows_before), min(len(part.keys), first + ROWS_A_PAGE - rows_before))
        calls = _calls_of(portal, part, indexes)
        for index in indexes:
            key = part.keys[index]
            item = items.get(re.sub(f"^({CONTROL_KEY}|{CHANGED_KEY}.*?: )", "", key))
            # Such a row may show another case, so the reference need not be its own.
            has_reference = key in items
            row = ShownRow(
                name=_name_for_organizers(key, items) if hidden else str(index),
                question=str(item.inputs.get("question", "")) if item else "",
                calls=calls[index],
                answer=answers.get(key),
                reference="; ".join(item.references) if item and has_reference else "",
            )
            rows.append(row)
        rows_before += len(part.keys)
    return TrajectoryPage(run.submission_id, rows_before, rows)


def trajectory_lines(portal: Portal, actor: Actor, run_id: int, *, hidden: bool) -> Iterator[str]:
    """JSON, for each row that made a call. It has no images."""
    _, parts = _parts_of(portal, actor, run_id, hidden=hidden)
    return (line for part in parts for line in _lines_of(portal, part, hidden=hidden))


def _name_for_organizers(key: str, items: dict[str, Item]) -> str:
    return f"{key}, image_id {items[key].image_key}" if key in items else key


def _lines_of(portal: Portal, part: _Part, *, hidden: bool) -> Iterator[str]:
    calls: dict[int, list[dict[str, Any]]] = {}
    for call in Trajectory(portal.files.get(part.file)).calls() if portal.files.has(part.file) else ():
        told = {"step": call.step, "tool": call.tool, "arguments": call.arguments, "result": call.result}
        calls.setdefault(call.index, []).append(told)
    for index in sorted(calls):
        name = {"id": part.keys[index]} if hidden else {"index": index}
        yield json.dumps({**name, "trajectory": calls[index]}) + "\n"


def _parts_of(portal: Portal, actor: Actor, run_id: int, *, hidden: bool) -> tuple[Run, list[_Part]]:
    files = portal.files
    with portal.database.reading() as session:
        run = visible_run(session, actor, run_id)
        session.refresh(run, ["submission"])
        shards = [(shard.shard, str(shard.inputs_checksum)) for shard in steps_of(run, StepKind.ANSWER)]
    if not hidden:
        if not files.has(trajectory_key(run_id, None)):
            raise NotAllowed("No rehearsal of this run has been recorded with tools.")
        return run, [_Part(trajectory_key(run_id, None), json.loads(files.get(sample_keys_key(run_id))))]
    note_reading(portal, actor, "hidden trajectory read", f"run {run_id}")
    if not any(files.has(trajectory_key(run_id, shard)) for shard, _ in shards):
        raise NotAllowed("No hidden step of this run has been recorded with tools.")
    return run, [
        _Part(trajectory_key(run_id, shard), [key for key, _ in json.loads(files.get(asked_key(checksum)))])
        for shard, checksum in shards
    ]


def _calls_of(portal: Portal, part: _Part, indexes: range) -> dict[int, list[ShownCall]]:
    calls: dict[int, list[ShownCall]] = {index: [] for index in indexes}
    if indexes and portal.files.has(part.file):
        trajectory = Trajectory(portal.files.get(part.file))
        for call in trajectory.calls():
            if call.index in indexes:
                calls[call.index].append(ShownCall(call, trajectory.image(call.image)))
    return calls


def _items_of(portal: Portal, run: Run, *, hidden: bool) -> dict[str, Item]:
    challenge, task = portal.challenge, run.submission.task
    items = (
        challenge.hidden_items(task, run.submission.phase) if hidden else challenge.items(task, Split.SAMPLE)
    )
    return {item.key: item for item in items}


def _answers_of(portal: Portal, run: Run, *, hidden: bool) -> dict[str, str]:
    """By key. Of a rehearsal, only the first replies are kept."""
    if not hidden:
        return dict(json.loads(portal.files.text(sample_replies_key(run.id)) or "{}"))
    if not portal.files.has(output_key(run.id)):
        return {}
    with stored_output(portal, run) as output:
        answers = output.answers(portal.challenge.config.task(run.submission.task))
    return {key: answer.text for (key, _), answer in zip(output.asked, answers, strict=True)}
