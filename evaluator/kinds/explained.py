"""An answer with its explanation, its confidence and its evidence in the image."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeGuard

from evaluator.errors import Failed, Reason
from evaluator.items import Answer, Evidence
from evaluator.kinds.answers import Answers, checked_text
from evaluator.kinds.base import Collected, most_values
from evaluator.kinds.faults import BadValue, Fault
from evaluator.kinds.untrusted import Decoder, read_untrusted
from evaluator.limits import MB, Limits
from evaluator.literals import unpacked
from evaluator.media.regions import is_packed, unpack

_MOST_EVIDENCE = 20
# Each key with Medico's name for it.
_KEYS = {
    "explanation": "textual_explanation",
    "confidence": "confidence_score",
    "evidence": "visual_explanation",
}
_TYPES = {
    "box": "box",
    "bounding_box": "box",
    "mask": "mask",
    "segmentation_mask": "mask",
    "heatmap": "heatmap",
}
# A blank line, so that a collected file of rows cannot be taken for a script's output.
_REPO_FILE = b"\n"


class Explained(Answers):
    name = "explained"
    title = "Explained answers, with marked regions"
    has_regions = True
    light_starter = "explained"
    takes_models = False
    detail_columns = ("explanation", "confidence")
    review_scales = ("correctness", "explanation")

    def answers_file(self, task: int) -> str:
        return f"submission_task{task}.jsonl"

    def with_named_files(self, run_file: Path, limits: Limits, scratch: Path) -> Path:
        if run_file.suffix.lower() != ".jsonl":
            return run_file
        (scratch / run_file.name).write_bytes(
            collect_repo_file(run_file.resolve(), limits, Decoder()).lstrip()
        )
        return scratch / run_file.name

    def output_note(self, limits: Limits) -> str:
        return "A prediction also has an explanation, and may have a confidence from 0 to 1 and evidence."

    def with_details(self, answer: Answer, entry: Mapping[str, Any], limits: Limits) -> Answer:
        try:
            explanation = checked_text(_field(entry, "explanation") or "", limits)
        except BadValue as error:
            fault = Fault.BAD_EXPLANATION if error.fault == Fault.NOT_TEXT else error.fault
            raise BadValue(fault, f"has an explanation that {error}") from None
        confidence = _field(entry, "confidence")
        if confidence is not None and not 0 <= (confidence := _number(confidence)) <= 1:
            raise BadValue(Fault.BAD_CONFIDENCE, "has a confidence that is not a number from 0 to 1")
        try:
            evidence = tuple(map(_checked, _evidence(entry)))
        except ValueError as error:
            raise BadValue(Fault.BAD_EVIDENCE, str(error)) from None
        return answer._replace(explanation=explanation, confidence=confidence, evidence=evidence)

    def gather(self, entries: Sequence[Any], work: Path, limits: Limits, decoder: Decoder) -> Sequence[Any]:
        named: list[list[Evidence]] = []
        for position, entry in enumerate(entries, start=1):
            if not isinstance(entry, dict) or not {"explanation", _KEYS["explanation"]} & entry.keys():
                fault = Fault.BAD_EXPLANATION if isinstance(entry, dict) else Fault.BAD_ENTRY
                raise fault.failed(f'Prediction number {position} must be an object with an "explanation".')
            try:
                named.append([_located(piece, work) for piece in _evidence(entry)])
            except ValueError as error:
                raise Fault.BAD_EVIDENCE.failed(f"Prediction number {position} {error}.") from None
        packed = {}
        for kind in ("mask", "heatmap"):
            if files := {str(piece.data): kind for own in named for piece in own if piece.type == kind}:
                decoded = decoder.decode(work, files, limits)
                packed.update({Evidence(kind, name): content.decode() for name, content in decoded})
        # One file may be named in every row.
        if sum(len(packed.get(piece, "")) for own in named for piece in own) > limits.output_mb * MB:
            raise Failed(Reason.OUTPUT_TOO_LARGE, f"The evidence may take {limits.output_mb:,} MB.")
        return [
            entry
            | {"evidence": [{"type": piece.type, "data": packed.get(piece, piece.data)} for piece in own]}
            for entry, own in zip(entries, named, strict=True)
        ]


def collect_repo_file(path: Path, limits: Limits, decoder: Decoder) -> bytes:
    """A file of JSON Lines, with its masks taken in. The portal alone can tell which rows it answers."""
    content, entries = read_untrusted(path, most_bytes=limits.output_mb * MB), []
    most = most_values(10_000)
    if sum(map(content.count, b"[{,\n")) > most:
        raise Failed(Reason.OUTPUT_TOO_LARGE, f"{path.name} has more than {most:,} values.")
    for number, line in enumerate(content.splitlines(), start=1):
        try:
            entries += [json.loads(line, parse_int=str, parse_float=str)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise Failed(Reason.OUTPUT_INVALID, f"{path.name}, line {number}: not JSON ({error}).") from None
    lines = map(json.dumps, Explained().gather(entries, path.parent, limits, decoder))
    return _REPO_FILE + "\n".join(lines).encode()


def is_repo_file(output: Collected) -> TypeGuard[bytes]:
    return isinstance(output, bytes) and output.startswith(_REPO_FILE)


def as_box(corners: Any) -> tuple[float, ...]:
    box = tuple(map(_number, corners)) if isinstance(corners, list | tuple) else ()
    if len(box) != 4 or not (
        all(abs(value) < 1e6 for value in box) and box[0] <= box[2] and box[1] <= box[3]
    ):
        raise ValueError(f"has a box that is not [x1, y1, x2, y2] in pixels: {str(corners)[:60]}")
    return box


def _field(entry: Mapping[str, Any], key: str) -> Any:
    value = entry.get(key, entry.get(_KEYS[key]))
    return None if value == "" else value


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _evidence(entry: Mapping[str, Any]) -> Iterator[Evidence]:
    given = unpacked(_field(entry, "evidence") or [])
    given = [given] if isinstance(given, dict) else given
    if not isinstance(given, list) or not all(isinstance(piece, dict) and "data" in piece for piece in given):
        raise ValueError('has evidence that is not a list of {"type": ..., "data": ...}')
    count = 0
    # Medico's type "other" can be neither drawn nor scored.
    for piece in (piece for piece in given if piece.get("type") != "other"):
        kind = _TYPES.get(str(piece.get("type")))
        if not kind:
            raise ValueError(
                f"has evidence of the type {str(piece.get('type'))[:40]!r}, not box, mask or heatmap"
            )
        data = unpacked(piece["data"]) if kind == "box" else str(piece["data"])
        for part in data if isinstance(data, list) and all(isinstance(box, list) for box in data) else [data]:
            count = count + 1
            if count > _MOST_EVIDENCE:
                raise ValueError(f"has more than {_MOST_EVIDENCE} pieces of evidence")
            yield Evidence(kind, as_box(part) if kind == "box" else part)


def _checked(evidence: Evidence) -> Evidence:
    kind, data = evidence
    if isinstance(data, str):
        if not is_packed(data):
            raise ValueError(f"names the {kind} {data[:60]!r}, and only a repo can bring such files along")
        unpack(data)
    return evidence


def _located(evidence: Evidence, work: Path) -> Evidence:
    """With every link followed, since a folder on the way could lead to the answers."""
    if not isinstance(evidence.data, str):
        return evidence
    try:
        path = (work / evidence.data.replace("\\", "/")).resolve()
        if path.is_relative_to(work.resolve()) and path.is_file():
            return evidence._replace(data=path.relative_to(work.resolve()).as_posix())
    except (OSError, RuntimeError, ValueError):
        pass
    raise ValueError(f"names the {evidence.type} {evidence.data[:80]!r}, which is not a file in its folder")
