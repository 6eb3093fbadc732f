"""Lets scripts from the templates of medvqa 0.15 run unchanged.

They fetch the test set and score themselves. Here they get the run's inputs, with no answers, and metrics
that give zero. Run as a program, this starts an image script and stops it where its own scoring begins.
"""

import __future__

import ast
import collections
import functools
import glob
import io
import itertools
import json
import os
import re
import sys
import types
from collections.abc import Callable
from typing import Any

_PLAN = json.loads(os.getenv("MEDVQA_REDIRECTS", "{}"))
_DATASETS = [name.lower() for name in _PLAN.get("datasets", ())]
_PLACEHOLDERS: dict[str, Any] = {
    "answer": "placeholder",
    "source": "placeholder",
    "complexity": 1,
    "question_class": ["placeholder"],
}
# What the Medico templates select of their test split.
_MEDICO_ROWS = 1500
_SCORES = ("bleu", "rouge1", "rouge2", "rougeL", "rougeLsum", "meteor")


def _rows() -> list[dict[str, Any]]:
    with open(os.path.join(os.environ["MEDVQA_INPUT"], "metadata.jsonl"), encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _has_all_images() -> bool:
    latest = max(filter(os.path.isdir, glob.glob("generated_images*")), key=os.path.getmtime, default="")
    return len(glob.glob(os.path.join(glob.escape(latest), "prompt*.png"))) >= sum(
        row["images"] for row in _rows()
    )


def _stop_before_scoring() -> None:
    if not _has_all_images():
        sys.exit("[medvqa] The real images are not given to scripts. Generate from the prompts alone.")
    print("[medvqa] The images are complete. The portal scores them, so the script stops here.")
    sys.exit(0)


def _load_dataset(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def load_dataset(path: Any, *args: Any, **options: Any) -> Any:
        if str(path).lower() not in _DATASETS:
            return original(path, *args, **options)
        if _PLAN["source"] == "prompts":
            _stop_before_scoring()
        import datasets

        rows = [_PLACEHOLDERS | row for row in _rows()]
        for row in rows:
            row["image"] = os.path.join(os.environ["MEDVQA_INPUT"], row.pop("file_name"))
            del row["index"]
        table = datasets.Dataset.from_list(rows).cast_column("image", datasets.Image())
        table = table.to_iterable_dataset() if options.get("streaming") else table
        return table if options.get("split") else datasets.DatasetDict(validation=table, test=table)

    return load_dataset


def _selecting_all(dataset: Any) -> Any:
    """The inputs are the selection already, whatever their number."""
    select = dataset.select

    @functools.wraps(select)
    def selecting(self: Any, indices: Any, *args: Any, **options: Any) -> Any:
        is_the_templates = isinstance(indices, range) and indices == range(_MEDICO_ROWS)
        is_whole = is_the_templates and "img_id" in self.column_names and len(self) == len(_rows())
        return self if is_whole else select(self, indices, *args, **options)

    dataset.select = selecting
    return dataset


def _batched(iterable: Any, n: int) -> Any:
    rest = iter(iterable)
    return iter(lambda: tuple(itertools.islice(rest, n)), ())


def _load_metric(original: object) -> Callable[..., Any]:
    def compute(*args: Any, **options: Any) -> dict[str, float]:
        return collections.defaultdict(float, dict.fromkeys(_SCORES, 0.0))

    return lambda *args, **options: types.SimpleNamespace(compute=compute, add=compute, add_batch=compute)


def _adapter(original: Any) -> Any:
    send = original.send

    def redirected(adapter: Any, request: Any, *args: Any, **options: Any) -> Any:
        asked = re.search(r"/datasets/([^/]+/[^/]+)/(?:resolve|raw)/[^/]+/([^?]+)", request.url)
        if not (asked and asked[1].lower() in _DATASETS and _PLAN["source"] == "prompts"):
            return send(adapter, request, *args, **options)
        if asked[2] != _PLAN["prompts_file"]:
            _stop_before_scoring()
        prompts = [row["prompt"] for row in _rows()]
        pairs = {
            str(start // 2): {"prompts": prompts[start : start + 2]} for start in range(0, len(prompts), 2)
        }
        response = sys.modules["requests"].Response()
        response.status_code, response.url, response.request = 200, request.url, request
        response.raw = io.BytesIO(json.dumps(pairs).encode())
        return response

    original.send = redirected
    return original


def _tensor_on_cpu(tensor: Any) -> Any:
    """Where there is no GPU, `.to("cuda")` and `.cuda()` leave a tensor where it is."""
    move = tensor.to

    def here(value: Any) -> Any:
        return "cpu" if type(value).__name__ in ("str", "device") and str(value).startswith("cuda") else value

    tensor.to = lambda self, *args, **options: move(
        self, *map(here, args), **{k: here(v) for k, v in options.items()}
    )
    tensor.cuda = lambda self, *args, **options: self
    return tensor


PATCHES: dict[str, tuple[str, Callable[[Any], Any]]] = {}
if _DATASETS:
    # The one thing that the 2026 template takes from Python 3.12.
    vars(itertools).setdefault("batched", _batched)
    PATCHES["datasets.arrow_dataset"] = "Dataset", _selecting_all
    PATCHES["datasets.load"] = "load_dataset", _load_dataset
    PATCHES["evaluate.loading"] = "load", _load_metric
    PATCHES["requests.adapters"] = "HTTPAdapter", _adapter
    if not _PLAN["has_gpu"]:
        PATCHES["torch._tensor"] = "Tensor", _tensor_on_cpu


def main(script: str, line: int) -> None:
    """Past `line`, the script goes on only until its images are complete."""
    with open(script, "rb") as file:
        statements = ast.parse(file.read(), script).body
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = os.path.abspath(script)
    sys.argv, sys.path[0] = [script], os.getcwd()
    flags = 0
    for statement in statements:
        if statement.lineno > line and _has_all_images():
            _stop_before_scoring()
        code = compile(ast.Module([statement], []), module.__file__, "exec", flags, dont_inherit=True)
        flags = code.co_flags & __future__.annotations.compiler_flag
        exec(code, vars(module))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
