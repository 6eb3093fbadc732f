"""Asks a model every question, keeping a line for each so that a killed run can go on."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from evaluator.answering import Answerer, Settings, load_scans, prompt_for
from evaluator.challenge.config import Task
from evaluator.encoders import VISION_FIX, has_vision
from evaluator.errors import InputError
from evaluator.inference.questions import Question
from evaluator.items import Answer, with_arrays
from evaluator.media.formats import store_media
from evaluator.metrics.answers.labels import Accuracy
from evaluator.paths import write_whole
from evaluator.reading.reader import read_references, read_replies
from evaluator.reading.replies import final_answer
from evaluator.scoring.scores import Scores, score


def run_model(
    task: Task,
    questions: Sequence[Question],
    settings: Settings,
    out_dir: Path,
    tag: str,
    *,
    resume: bool,
    advance: Callable[[int], None],
) -> Scores:
    path, name = out_dir / f"preds_{tag}.jsonl", model_name(settings.model)
    if path.exists() and not resume:
        raise InputError(f"{path} exists. Pass --resume to go on with it, or choose another --run_tag.")
    origin = {"model": name, "settings": _fingerprint(settings)}
    records = _earlier(path, questions, origin)
    if len(records) < len(questions):
        # From the start of a batch: padding changes the arithmetic, and so now and then an answer.
        del records[len(records) - len(records) % settings.batch_size :]
        answerer = _load(settings)
        write_whole(path, "".join(json.dumps(record) + "\n" for record in records).encode())
        advance(len(records))
        for start in range(len(records), len(questions), settings.batch_size):
            batch = questions[start : start + settings.batch_size]
            prompts = [
                prompt_for(question.item.inputs["question"], question.item.inputs.get("options"))
                for question in batch
            ]
            replies = answerer.reply(
                [_scans(question.images, tuple(settings.window)) for question in batch], prompts
            )
            records += [
                _record(task, question, reply) | origin
                for question, reply in zip(batch, replies, strict=True)
            ]
            with path.open("a") as file:
                file.writelines(json.dumps(record) + "\n" for record in records[start:])
            advance(len(batch))
    items = [question.item for question in questions]
    scores = score(
        task, items, {item.key: Answer(record["pred"]) for item, record in zip(items, records, strict=False)}
    )
    summary = {
        "model": name,
        "dtype": settings.dtype,
        "images": len({question.images for question in questions}),
        "questions": len(items),
        "unanswered": sum(not record["pred"] for record in records[: len(items)]),
        "unofficial": task.unofficial,
        **scores.model_dump(exclude={"unanswered"}),
    }
    write_whole(out_dir / f"summary_{tag}.json", json.dumps(summary, indent=2).encode())
    return scores


def model_name(model: str) -> str:
    """A folder's name alone, since results get published."""
    return Path(model).resolve().name if Path(model).is_dir() else model


def _fingerprint(settings: Settings) -> str:
    """Of all that shapes a reply. Two checkpoints often have folders of the same name."""
    model = Path(settings.model)
    shaping = replace(settings, model=str(model.resolve() if model.is_dir() else model), batch_size=1)
    return hashlib.sha256(repr(shaping).encode()).hexdigest()[:12]


def _earlier(path: Path, questions: Sequence[Question], origin: dict[str, str]) -> list[dict[str, Any]]:
    """What follows the last line end was cut off by a kill."""
    records = []
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1] if path.exists() else (), start=1):
        expected = (questions[number - 1].identity if number <= len(questions) else {}) | origin
        try:
            record = dict(json.loads(line))
            records.append(record)
        except (ValueError, TypeError):
            record = {}
        if not expected.items() <= record.items():
            raise InputError(
                f"{path}, line {number}: it is not from this model, settings and file. "
                "Choose another --run_tag."
            )
    return records


def _load(settings: Settings) -> Answerer:
    if not has_vision():
        raise InputError(f"Running a model needs torch and transformers. {VISION_FIX}")
    try:
        return Answerer(settings)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"{settings.model} cannot be loaded: {str(error).strip().splitlines()[0]}") from None


# An image's questions come one after another, so it is read once.
@lru_cache(maxsize=2)
def _scans(sources: tuple[Path | bytes, ...], window: tuple[float, ...]) -> list[Image.Image]:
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


def _record(task: Task, question: Question, reply: str) -> dict[str, object]:
    item, options = question.item, question.item.inputs.get("options") or {}
    (reading,) = read_replies([item], [Answer(reply)])
    # A benchmark's own metric is given the whole final answer, or an option's letter.
    pred = reading.text if options else final_answer(reply)
    return question.identity | {
        "type": item.first_group("question_type") or None,
        "is_mcq": "E" in options if task.format == "mm-neuroonco" else bool(options),
        "gt": item.references[0],
        "pred": pred,
        "correct": bool(Accuracy().item_score(read_references([item])[0], reading)),
        "raw": reply,
    }
