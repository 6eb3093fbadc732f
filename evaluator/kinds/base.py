"""The part of a task that does not depend on the benchmark."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from evaluator.errors import Failed, Reason, first_few
from evaluator.items import Answer, Item, Split, with_arrays
from evaluator.kinds.faults import BadValue, Fault
from evaluator.kinds.manifest import Manifest
from evaluator.kinds.medvqa015 import renumbered
from evaluator.kinds.untrusted import Decoder, read_untrusted
from evaluator.limits import MB, Limits
from evaluator.perturbing.names import recipe_and_file

# Images may have gigabytes, so they come as a file. It has no name, and so leaves nothing after a crash.
Collected = bytes | IO[bytes]
_MOST_REPLIES_TOLD = 60


class MediaColumns(NamedTuple):
    """Which optional columns a script's rows have. All shards of a run have the same."""

    several_images: bool
    arrays: bool

    @classmethod
    def of(cls, items: Sequence[Item]) -> Self:
        cases = [with_arrays(media) for media in {item.media for item in items}]
        return cls(
            several_images=any(len(files) > 1 for files in cases),
            arrays=any(array for files in cases for _, array in files),
        )

    def cells(self, files: Sequence[tuple[str, str | None]]) -> dict[str, object]:
        """Of a row with these images, each with its array. An agent's row may have none."""
        if not files:
            return {}
        images, arrays = zip(*files, strict=True)
        cells: dict[str, object] = {"img_id": Path(images[0]).name.partition(".")[0], "file_name": images[0]}
        if self.several_images:
            cells["file_names"] = images
        if self.arrays:
            cells["array_name"] = arrays[0]
        if self.arrays and self.several_images:
            cells["array_names"] = arrays
        return cells


class TaskKind(ABC):
    name: str
    # What an organizer chooses it by.
    title: str
    # The inputs that a script always gets. All others stay on the portal unless the challenge allows them.
    columns: tuple[str, ...]
    # The starter of a task that names none. It needs no model.
    light_starter = "plain"
    # Whether a model's reply to a question is all that a prediction needs.
    takes_models = False
    shown_beside_columns: tuple[str, ...] = ("the pixels",)
    # What a source's rows are, and what the pages call a split's.
    source, row_noun = "questions", "rows"
    # The forms in which metrics can read an answer.
    forms: tuple[str, ...] = ("text",)
    # Whether an answer can mark regions of the image.
    has_regions = False
    prediction_noun = "answers"
    # What experts rate on, unless the task names its own scales.
    review_scales: tuple[str, ...] = ("correctness",)
    # The fields of an `Answer` that a table of predictions shows beside its text.
    detail_columns: tuple[str, ...] = ()

    @abstractmethod
    def answer(self, value: object, limits: Limits) -> Answer:
        """One prediction from its JSON value. Raises `BadValue` with what is wrong."""

    def with_details(self, answer: Answer, entry: Mapping[str, Any], limits: Limits) -> Answer:
        """With what else the kind takes from a prediction's other keys. Raises `BadValue`."""
        return answer

    def gather(self, entries: Sequence[Any], work: Path, limits: Limits, decoder: Decoder) -> Sequence[Any]:
        """A script's predictions, with the files that they name taken in."""
        return entries

    def references(self, given: Sequence[str], inputs: Mapping[str, Any]) -> tuple[str, ...]:
        """As they are stored, from a source or a correction. Raises `ValueError` with what is wrong."""
        return tuple(given)

    def fit(self, items: list[Item], split: Split) -> list[Item]:
        """Imported items as this split keeps them."""
        return items

    def check_append(self) -> None:  # noqa: B027
        """Raises if rows cannot be added to a split."""

    def require_replies(self, task: int, otherwise: str) -> None:  # noqa: B027
        """Raises if its predictions are not texts. `otherwise` says what follows from that."""

    def answers_file(self, task: int) -> str:
        """The name of the file that a repo may hold in place of a script, if there is one."""
        return ""

    def with_named_files(self, run_file: Path, limits: Limits, scratch: Path) -> Path:
        """The run file with the files that it names taken in. A copy goes into `scratch`."""
        return run_file

    def download_of(self, output: Path) -> IO[bytes] | None:
        """What an organizer downloads of a stored output, where that is not a table of its rows."""
        return None

    def scales_for(self, chosen: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(chosen or self.review_scales))

    def can_lay_out(self, items: Sequence[Item]) -> bool:
        """Whether the items have all that a script must be given."""
        return all(item.media for item in items)

    def pictures_of(self, item: Item) -> Sequence[str]:
        return item.images or [item.picture]

    def identity(self, item: Item, rows: int) -> list[object]:
        """Beside its visible columns, what tells a row from another. `rows` is the length of its table."""
        # A row that is known by its position alone may be another one once the table's length has changed.
        is_nameless = not item.media and item.image_key.isdecimal() and item.key.endswith(item.image_key)
        return [item.picture, rows if is_nameless else False]

    def case_noun(self, item: Item) -> str:
        return "cases" if item.named_case or item.images[1:] else "images"

    def output_note(self, limits: Limits) -> str:
        """What a script must know where it does not write predictions as JSON."""
        return ""

    def visible(self, item: Item, extra_columns: Sequence[str], limits: Limits) -> dict[str, Any]:
        return {name: item.inputs.get(name) for name in (*self.columns, *extra_columns)}

    def manifest(
        self,
        items: Sequence[Item],
        extra_columns: Sequence[str],
        limits: Limits,
        media_columns: MediaColumns | None = None,
    ) -> Manifest:
        """The rows and their media, named by position alone."""
        has = media_columns or MediaColumns.of(items)
        names: dict[str, str] = {}

        def name_of(stored: str) -> str:
            return names.setdefault(stored, f"images/img{len(names):06d}.{stored.partition('.')[2]}")

        lines = []
        for index, item in enumerate(items):
            files = [(name_of(image), array and name_of(array)) for image, array in with_arrays(item.media)]
            row = {"index": index, **has.cells(files)}
            if item.video:
                row["video_name"] = name_of(item.video)
            lines.append(json.dumps(row | self.visible(item, extra_columns, limits)) + "\n")
        sources = {name: recipe_and_file(source) for source, name in names.items()}
        return Manifest(
            metadata="".join(lines),
            files={name: stored for name, (_, stored) in sources.items()},
            recipes={name: recipe for name, (recipe, _) in sources.items() if recipe},
        )

    def medvqa015_stop(self, source: str) -> int | None:
        """The line at which a script from the official template is stopped, since it would score itself."""
        return None

    def replies_to_tell(self, answers: Sequence[Answer]) -> tuple[str, ...]:
        """The rehearsal's replies whose readings its team is told."""
        return tuple(answer.text for answer in answers[:_MOST_REPLIES_TOLD])

    def join(self, shards: Sequence[tuple[Collected, int]], limits: Limits, target: IO[bytes]) -> None:
        """Writes one output, with the rows of each shard in turn. A shard is its output and its rows."""
        answers = []
        for output, rows in shards:
            answers += self.parse(output, rows=rows, limits=limits)
        target.write(as_output(answers))

    def output_path(self, work: Path, task: int) -> Path:
        """The file or folder that is collected."""
        return work / f"predictions_{task}.json"

    def least_row_bytes(self, output: Collected, *, rows: int, limits: Limits) -> int:
        """What the smallest row takes, however it is written."""
        answers = self.parse(output, rows=rows, limits=limits)
        return min(len(answer.text) + len(answer.explanation) for answer in answers)

    def collect(
        self,
        work: Path,
        *,
        task: int,
        rows: int,
        limits: Limits,
        decoder: Decoder,
        inputs: Path | None = None,
    ) -> Collected:
        """The script's output, checked and cut down to what is scored. With `inputs` it may be shuffled."""
        path = self.output_path(work, task)
        try:
            content = read_untrusted(path, most_bytes=limits.output_mb * MB)
        except FileNotFoundError:
            raise Failed(Reason.OUTPUT_MISSING, f"It must write {path.name} in its working folder.") from None
        entries = _entries(content, rows)
        if inputs:
            with (inputs / "metadata.jsonl").open(encoding="utf-8") as lines:
                entries = renumbered(entries, list(map(json.loads, lines)))
        return as_output(self._answers(self.gather(entries, work, limits, decoder), rows, limits))

    def parse(self, content: Collected, *, rows: int, limits: Limits) -> list[Answer]:
        """The answers in the order of `index`."""
        return self._answers(_entries(as_file(content).read(), rows), rows, limits)

    def _answers(self, entries: Sequence[object], rows: int, limits: Limits) -> list[Answer]:
        answers: dict[int, Answer] = {}
        for position, entry in enumerate(entries, start=1):
            if not isinstance(entry, dict) or "index" not in entry or "answer" not in entry:
                raise Fault.BAD_ENTRY.failed(
                    f'Prediction number {position} must be an object with "index" and "answer".'
                )
            text = str(entry["index"])
            if not (text.isdecimal() and len(text) < 12 and int(text) < rows):
                raise Fault.UNKNOWN_INDEX.failed(
                    f"The index {text[:40]!r} is not a whole number from 0 to {rows - 1}."
                )
            if int(text) in answers:
                raise Fault.INDEX_TWICE.failed(f"The index {text} appears more than once.")
            try:
                answers[int(text)] = self.with_details(self.answer(entry["answer"], limits), entry, limits)
            except BadValue as error:
                raise error.fault.failed(f"The answer at index {text} {error}.") from None
        if missing := [index for index in range(rows) if index not in answers]:
            raise Fault.ROWS_MISSING.failed(
                f"{len(missing):,} of {rows:,} rows have no answer: index {first_few(missing)}."
            )
        return [answers[index] for index in range(rows)]


def as_file(output: Collected) -> IO[bytes]:
    """At its start."""
    file = io.BytesIO(output) if isinstance(output, bytes) else output
    file.seek(0)
    return file


def as_output(answers: Sequence[Answer]) -> bytes:
    predictions = [
        {"index": index, "answer": answer.parts or answer.text} | _details(answer)
        for index, answer in enumerate(answers)
    ]
    return json.dumps({"predictions": predictions}).encode()


def _details(answer: Answer) -> dict[str, Any]:
    if answer.confidence is None and not (answer.explanation or answer.evidence):
        return {}
    evidence = [piece._asdict() for piece in answer.evidence]
    return {"explanation": answer.explanation, "confidence": answer.confidence, "evidence": evidence}


def most_values(rows: int) -> int:
    return 1_000_000 + 200 * rows


def _entries(content: bytes, rows: int) -> Sequence[object]:
    # Parsed, a file of nothing but tiny values takes thirty times its size.
    most = most_values(rows)
    if sum(map(content.count, b"[{,")) > most:
        raise Failed(Reason.OUTPUT_TOO_LARGE, f"The file has more than {most:,} commas and brackets.")
    try:
        # Numbers stay as they were written, so that the answer 2.50 is not scored as 2.5.
        document = json.loads(content, parse_int=str, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise Fault.NOT_JSON.failed(f"The file is not JSON: {error}.") from None
    entries = document.get("predictions") if isinstance(document, dict) else None
    if not isinstance(entries, list):
        raise Fault.NO_LIST.failed('The file must hold {"predictions": [{"index": 0, "answer": ...}, ...]}.')
    return entries
