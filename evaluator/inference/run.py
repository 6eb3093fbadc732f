"""Asks a model every question, keeping a line for each so that a killed run can go on."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from evaluator.answering.questions import Question, question_of
from evaluator.answering.settings import Asking
from evaluator.challenge.config import Task
from evaluator.challenge.test_sets import SplitId, TestSet
from evaluator.errors import InputError
from evaluator.inference.endpoint import Reply
from evaluator.inference.models import Model
from evaluator.inference.questions import SourceRow
from evaluator.inference.reports import scans_of, write_run_report
from evaluator.items import Answer, Split
from evaluator.metrics.answers.labels import Accuracy
from evaluator.paths import write_whole
from evaluator.reading.reader import read_references, read_replies
from evaluator.reading.replies import final_answer
from evaluator.scoring.cards import card_of
from evaluator.scoring.scores import Scores, measure

_Record = dict[str, Any]


def run_model(
    task: Task,
    rows: Sequence[SourceRow],
    model: Model,
    out_dir: Path,
    tag: str,
    *,
    resume: bool,
    advance: Callable[[int], None],
) -> Scores:
    path = out_dir / f"preds_{tag}.jsonl"
    if path.exists() and not resume:
        raise InputError(f"{path} exists. Pass --resume to go on with it, or choose another --run_tag.")
    origin = {"model": model.name, "settings": model.fingerprint}
    records, beyond = _earlier(path, rows, origin)
    if path.exists():
        # Without a line that was cut off.
        write_whole(path, _lines([*records.values(), *beyond]))
    counted = 0
    if len(records) < len(rows):
        questions = [_question(task, row, model.asking) for row in rows]
        for replies in model.replies(questions, partial(scans_of, window=model.asking.window), set(records)):
            new = {at: _record(task, rows[at], replies[at]) | origin for at in replies if at not in records}
            out_dir.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(_lines(list(new.values())))
            records |= new
            advance(len(records) - counted)
            counted = len(records)
    in_order = [records[position] for position in range(len(rows))]
    write_whole(path, _lines([*in_order, *beyond]))
    items = task.grouped([row.item for row in rows])
    answers = [Answer(record["pred"]) for record in in_order]
    measured = measure(task, items, {"text": answers})
    scores = measured.result
    summary = {
        "model": model.name,
        **model.summary(in_order),
        "images": len({row.images for row in rows}),
        "questions": len(items),
        "unanswered": sum(not record["pred"] for record in in_order),
        "unofficial": task.unofficial,
        **scores.model_dump(exclude={"unanswered"}),
    }
    write_whole(out_dir / f"summary_{tag}.json", json.dumps(summary, indent=2).encode())
    card = card_of(TestSet(SplitId(task.number, Split.PUBLIC), task, tuple(items), ""), measured)
    images = {row.item.key: row.images for row in rows}
    report, title = out_dir / f"report_{tag}.html", f"{model.name}: {task.title}"
    write_run_report(
        report, title, task, items, answers, measured._replace(card=card), lambda item: images[item.key]
    )
    return scores


def _question(task: Task, row: SourceRow, asking: Asking) -> Question:
    """From the columns that a script would be given."""
    return question_of(task.task_kind.visible(row.item, task.extra_columns, task.limits), asking, row.images)


def _lines(records: Sequence[_Record]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def _earlier(
    path: Path, rows: Sequence[SourceRow], origin: dict[str, str]
) -> tuple[dict[int, _Record], list[_Record]]:
    """The lines of these rows by position, and those of further rows, which an earlier run may have had."""
    position_of = {(row.identity["id"], row.identity["q_index"]): at for at, row in enumerate(rows)}
    records, beyond = {}, []
    # What follows the last line end was cut off by a kill.
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1] if path.exists() else (), start=1):
        try:
            record = dict(json.loads(line))
            position = position_of.get((record["id"], record["q_index"]))
        except (ValueError, TypeError, KeyError):
            record, position = {}, None
        expected = origin if position is None else rows[position].identity | origin
        if not expected.items() <= record.items():
            raise InputError(
                f"{path}, line {number}: it is not from this model, settings and file. "
                "Choose another --run_tag."
            )
        if position is None:
            beyond.append(record)
        else:
            records[position] = record
    return records, beyond


def _record(task: Task, row: SourceRow, reply: Reply) -> _Record:
    item, options = row.item, row.item.inputs.get("options") or {}
    (reading,) = read_replies([item], [Answer(reply.text)])
    record = row.identity | {
        "type": item.first_group("question_type") or None,
        "is_mcq": "E" in options if task.format == "mm-neuroonco" else bool(options),
        "gt": item.references[0],
        # A benchmark's own metric is given the whole final answer, or an option's letter.
        "pred": reading.text if options else final_answer(reply.text),
        "correct": bool(Accuracy().item_score(read_references([item])[0], reading)),
        "raw": reply.text,
    }
    if reply.version or reply.is_refusal:
        record |= {"version": reply.version, "refused": reply.is_refusal}
    return record
