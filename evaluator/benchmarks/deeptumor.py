"""DeepTumorVQA: version 2.0's `test_qa.json` and runs, and version 1.0's flat rows."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path

from evaluator.benchmarks.layouts import Reply
from evaluator.benchmarks.plain import Format
from evaluator.challenge.config import Task
from evaluator.errors import InputError
from evaluator.items import Item
from evaluator.literals import Number
from evaluator.metrics.benchmarks.deeptumor_types import answer_type
from evaluator.tables.rows import Columns, Row

_CHOICE_COLUMNS = {
    "question": "mc_question multiple_choice_question question",
    "answer": "correct_option answer",
}
_VIEWS = {"volume": "ct/{}/ct.nii.gz", "slice": "images_2d/whole/{}.png", "video": "videos/whole/{}.mp4"}
_TOOLS = Path(__file__).with_name("deeptumor_tools")
_CACHES = {
    "oracle": "tool_cache/benchmark_oracle_tool_cache.json",
    "predicted": "tool_cache/benchmark_totalsegmentator_cache.json",
}
_CROPS, _PASSAGES = "images_2d/organ", "knowledge.json"
_OPTION = re.compile(r" ([A-D]): ")
_RUN = Columns(
    {"key": "qid question_id id index", "reply": "pred_answer prediction pred", "raw": "raw_output"},
    ["key|reply|raw"],
)


class DeepTumorFormat(Format):
    own_groups = ("question_subtype",)
    scores_need_columns = False
    file_name = "test_qa.json"
    track_names: Mapping[str, str] = {"2d": "slice", "3d vol": "volume", "2d 85-slice": "volume"}
    question_columns: Mapping[str, str] = {
        **Format.question_columns,
        "question_subtype": "question_subtype subtype",
    }

    def __init__(self, task: Task, named: Mapping[str, Sequence[str]] = {}) -> None:
        super().__init__(task, named)
        self._types: dict[str, str] = {}
        self._views_in = cache(_views_in)

    def complete(self, row: Row) -> None:
        if subtype := row.text("question_subtype"):
            # Officially a subtype belongs to the type of its first row.
            row.cells["question_type"] = self._types.setdefault(subtype, row.text("question_type"))
            # The benchmark's prompt tells a model which form its answer takes.
            if "reply_type" in self.task.extra_columns:
                row.cells["reply_type"] = answer_type(subtype, reference="")

    def views(self, name: str, root: Path) -> dict[str, str]:
        paths = {view: path.format(name) for view, path in _VIEWS.items()}
        return {view: path for view, path in paths.items() if (root / path).is_file()}

    def views_in_folder(self, name: str, root: Path) -> dict[str, str]:
        """A source that keeps no case in the benchmark's folders names its files itself."""
        return {view: _VIEWS[view].format(name) for view in self._views_in(root)}

    def tool_files(self, track: str, root: Path) -> dict[str, Path]:
        if track in _CACHES:
            if not (root / _CACHES[track]).is_file():
                raise InputError(f"the source has no {_CACHES[track]}")
            files = {"tools.py": _TOOLS / "measuring.py", "cache.json": root / _CACHES[track]}
        elif track == "vision":
            files = {f"crops/{path.name}": path for path in root.glob(f"{_CROPS}/[!.]*.png")}
            if not files:
                raise InputError(f"the source has no {_CROPS}/*.png")
            files["tools.py"] = _TOOLS / "cropping.py"
        else:
            return {}
        return files | {"knowledge.py": _TOOLS / "knowledge.py", _PASSAGES: root / _PASSAGES}

    def tool_data(self, source: Path, target: Path) -> bytes:
        """A cache keeps the scans of earlier imports, which other splits and phases may still ask of."""
        if target.name != "cache.json":
            return source.read_bytes()
        scans = (_scans_in(target) if target.exists() else {}) | _scans_in(source)
        return json.dumps({"cache": scans}).encode()

    def options(self, row: Row) -> dict[str, str]:
        if "options" in row.cells:
            return super().options(row)
        return _options_in(row.text("question")) or super().options(row)

    def predictions(self, path: Path, items: Sequence[Item]) -> Iterator[tuple[Row, str, Reply]]:
        """A run's `answer` is its copy of the reference, and is never read."""
        has_replies = False
        for position, row in enumerate(self.run_rows(path, _RUN, reply="reply")):
            has_replies = has_replies or "reply" in row.cells or "raw" in row.cells
            key = row.text("key", required=True) if "key" in row.cells else str(position)
            yield row, key, _reply(row.cells.get("reply")) or _reply(row.cells.get("raw"))
        if not has_replies:
            raise InputError(f"{path.name} has no replies. They belong under pred_answer or raw_output.")


class DeepTumorChoicesFormat(DeepTumorFormat):
    question_columns: Mapping[str, str] = {**DeepTumorFormat.question_columns, **_CHOICE_COLUMNS}


def _scans_in(cache: Path) -> dict[str, object]:
    try:
        return dict(json.loads(cache.read_bytes())["cache"])
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f'{cache} is not JSON of the form {{"cache": {{SCAN: ...}}}}. Download it again.'
        ) from None


def _views_in(root: Path) -> list[str]:
    return [view for view, path in _VIEWS.items() if any(root.glob(path.format("[!.]*")))]


@lru_cache(maxsize=16384)
def _options_in(question: str) -> dict[str, str]:
    """Rows that ask the same share the result, which nothing changes."""
    parts = _OPTION.split(question.replace("\n", " "))[1:]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _reply(value: object) -> str:
    # As officially, the JSON number 0 counts as no reply. In a spreadsheet it is an answer.
    if isinstance(value, Number):
        return str(json.loads(value[:400]) or "")
    return "" if value is None or value is False else str(value)
