"""Asks a model every question, keeping a line for each so that a killed run can go on."""

import json
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from evaluator.answering.questions import Question, question_of
from evaluator.answering.scans import Pictures, load_scans
from evaluator.answering.settings import Asking
from evaluator.challenge.config import Task
from evaluator.errors import InputError
from evaluator.inference.endpoint import Reply
from evaluator.inference.models import Model
from evaluator.inference.questions import SourceRow
from evaluator.items import Answer, with_arrays
from evaluator.media.formats import store_media
from evaluator.metrics.answers.labels import Accuracy
from evaluator.paths import write_whole
from evaluator.reading.reader import read_references, read_replies
from evaluator.reading.replies import final_answer
from evaluator.scoring.scores import Scores, score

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
        for replies in model.replies(questions, partial(_scans, window=model.asking.window), set(records)):
            new = {at: _record(task, rows[at], replies[at]) | origin for at in replies if at not in records}
            out_dir.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(_lines(list(new.values())))
            records |= new
            advance(len(records) - counted)
            counted = len(records)
    in_order = [records[position] for position in range(len(rows))]
    write_whole(path, _lines([*in_order, *beyond]))
    items = [row.item for row in rows]
    answers = {item.key: Answer(record["pred"]) for item, record in zip(items, in_order, strict=True)}
    scores = score(task, items, answers)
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


def _scans(sources: tuple[Path | bytes, ...], window: Sequence[float]) -> Pictures:
    """As a script would be given them."""
    with tempfile.TemporaryDirectory() as folder:
        stored: list[str] = []
        for source in sources:
            try:
                stored += store_media(source, Path(folder))
            except InputError as error:
                name = source if isinstance(source, Path) else "An image in the table"
                raise InputError(f"{name} is {error}. Mend it, then pass --resume.") from None
        return load_scans([Path(folder, image) for image, _ in with_arrays(stored)], window)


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
