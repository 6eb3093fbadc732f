"""Loading and trying tools, here with no sandbox, as on a Space."""

import socket
from contextlib import closing

import pytest
from PIL import Image

from evaluator.challenge.folder import Challenge
from evaluator.challenge.inputs import plan_hidden
from evaluator.errors import InputError
from evaluator.hub import Hub
from evaluator.items import Item, Split
from evaluator.media.images import store_image
from evaluator.running.machine import Machine
from evaluator.running.sandboxes.base import NoSandbox
from evaluator.running.tools import trajectory
from evaluator.running.tools.rounds import Rounds
from evaluator.running.tools.trajectory import Trajectory, TrajectoryWriter
from evaluator.running.trial import read_rows
from evaluator.sample_tools import SampleTools
from tests.support.challenges import small_challenge, with_metrics
from tests.support.tools import TOOLS, tool_challenge

TYPED = '''
from __future__ import annotations
from os.path import join
from typing import Literal, Optional

def _helper(): ...

def measure(row, target: str, kind: Literal["volume", "mean"], slices: list[int] | None = None, scale=1.0, *,
            smooth: Optional[bool] = None):
    """Measures a structure.

    Args:
        target (str): an organ
    """
    return [target, kind, slices, scale, smooth]
'''


@pytest.fixture
def load(tmp_path):
    loaded = []

    def load(tools=TOOLS, **options):
        challenge = tool_challenge(tmp_path / "challenge", tools, **options)
        machine = Machine(tmp_path / "runner", Hub(), NoSandbox(), "As on a Space.")
        loaded.append(SampleTools(challenge, challenge.config.task(1), machine))
        return loaded[-1]

    yield load
    for tools in loaded:
        tools.close()


def test_a_functions_types_and_docstring_make_its_schema(load):
    (schema,) = load(TYPED).schemas
    assert schema["type"] == "function" and schema["function"]["description"].startswith(
        "Measures a structure."
    )
    assert schema["function"]["parameters"] == {
        "type": "object",
        "properties": {
            "target": {"type": "string", "description": "an organ"},
            "kind": {"type": "string", "enum": ["volume", "mean"]},
            "slices": {"type": "array", "items": {"type": "integer"}},
            "scale": {"type": "number"},
            "smooth": {"type": "boolean"},
        },
        "required": ["target", "kind"],
    }


def test_a_wrong_call_is_told_what_would_be_right(load, tmp_path):
    right = {"target": "liver", "kind": "mean"}
    expected = [
        ("segment", right, 'There is no tool "segment". The tools are: measure.'),
        (None, right, "There is no tool null."),
        ("measure", "{liver", 'must be a JSON object, not "{liver". measure takes: target, kind, slices'),
        ("measure", {"target": "liver"}, "The argument kind is missing."),
        ("measure", right | {"row": {}}, 'There is no argument "row".'),
        ("measure", right | {"kind": "area"}, 'kind must be one of volume, mean, not "area".'),
        ("measure", right | {"scale": True}, "scale must be a number, not true."),
        ("measure", right | {"slices": [1, "2"]}, 'Each of slices must be an integer, not "2".'),
    ]
    with closing(TrajectoryWriter(tmp_path / "calls.zip")) as writer:
        rounds = Rounds(load(TYPED), range(2), 1, writer)
        results = rounds.take(0, [(name, arguments) for name, arguments, _ in expected])
        assert rounds.take(1, [("measure", right | {"scale": 2, "smooth": None})]) == [
            {"result": ["liver", "mean", None, 2, None]}
        ]
    for result, (*_, words) in zip(results, expected, strict=True):
        assert words in result["error"]


def test_a_full_record_keeps_the_calls_and_changes_no_result(load, tmp_path, monkeypatch):
    monkeypatch.setattr(trajectory, "MOST_TEXT_BYTES", 150)
    with closing(TrajectoryWriter(tmp_path / "calls.zip")) as writer:
        results = Rounds(load(), range(2), 1, writer).take(0, [("look_up", {"part": "note"})] * 4)
    calls = list(Trajectory((tmp_path / "calls.zip").read_bytes()).calls())
    assert results == [{"note": "published"}] * 4 and [call.tool for call in calls] == ["look_up"] * 4
    assert (calls[0].result, calls[3].result) == (results[0], "left out: the record is full")


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ("def f(row:\n", "SyntaxError"),
        (
            "import scipy\n",
            r"No module named 'scipy' \(tools.py, line 1\) List its package in own/requirements.txt",
        ),
        ("def _only_a_helper(row): ...\n", "no public function"),
        ("def f(): ...\n", "f needs the row as its first parameter"),
        ("def f(row, x: set): ...\n", "The type of x of f must be"),
        (
            "def f(row):\n    return row['source']\n",
            r"on the row sample-\d with {}. KeyError: 'source' \(tools.py, line 2",
        ),
    ],
)
def test_tools_that_cannot_work_are_refused_with_the_cause(load, tools, words):
    with pytest.raises(InputError, match=f"Task 1, own/tools.py: .*{words}"):
        list(load(tools).try_out())


def test_a_tool_that_raises_for_an_argument_that_we_made_up_gets_a_warning(load):
    (warning,) = load("def f(row, organ: str):\n    return {'liver': 1}[organ]\n").try_out()
    assert "KeyError: 'example'" in warning and 'return {"error"' in warning


def test_a_tool_that_knows_none_of_the_samples_cases_gets_a_warning(load):
    (warning,) = load("def f(row):\n    return {'error': 'no such scan'}\n").try_out()
    assert (
        "gives only errors on the sample, such as 'no such scan' for the image_id 'sample-image-" in warning
    )


def test_an_images_path_is_never_passed_on_as_text(load):
    with pytest.raises(InputError, match=r"FileNotFoundError.*crops/x\.png"):
        list(load("def f(row):\n    return {'image': 'crops/x.png'}\n").try_out())


def test_without_a_sandbox_an_argument_still_leads_to_no_reference_and_no_network(load, tmp_path):
    tools = load()
    reference = next(tmp_path.glob("challenge/data/task1/public*"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        tries = [
            {"path": str(reference)},
            {"path": "/proc/self/environ"},
            {"port": listener.getsockname()[1]},
        ]
        assert [tools.call(0, "reach", asked)["reached"] for asked in tries] == [False] * 3
    assert tools.call(0, "reach", {"path": "data.json"})["reached"]


@pytest.mark.parametrize("change", ["own/tools.py", "own/data.json", "own/more/new.txt", "steps"])
def test_the_tools_code_data_and_rounds_are_part_of_what_a_row_asks(tmp_path, change):
    before = tool_challenge(tmp_path).test_sets(1)[0]
    asked = before.asked
    (tmp_path / "own/.DS_Store").write_text("no part of them")
    assert Challenge(tmp_path).test_sets(1)[0].fingerprint == before.fingerprint
    path = tmp_path / ("challenge.toml" if change == "steps" else change)
    path.parent.mkdir(exist_ok=True)
    path.write_text((path.read_text() if path.exists() else "").replace("steps = 3", "steps = 4") + "\n")
    after = Challenge(tmp_path).test_sets(1)[0]
    assert after.positions(asked) is None and after.fingerprint != before.fingerprint


def test_tools_answer_for_the_image_that_a_control_row_shows(tmp_path):
    challenge = tool_challenge(tmp_path / "c")
    stored = {
        f"scan-{n}": store_image(Image.new("RGB", (8, 8), (9, n, 0)), challenge.media) for n in range(200)
    }
    items = [
        Item(name, name, Split.PUBLIC, {"question": f"What of {name}?"}, ("yes",), media=(media,))
        for name, media in stored.items()
    ]
    challenge.write_split(1, Split.PUBLIC, items)
    (inputs,) = plan_hidden(challenge, challenge.test_sets(1)[:1], tmp_path / "inputs").shards
    rows = read_rows(inputs.lay_out())
    shown = [inputs.manifest.files[row["file_name"]] for row in rows]
    assert len(rows) > 200 and shown == [stored[name] for name in inputs.image_ids]
    assert "image_id" not in rows[0]


@pytest.mark.parametrize(
    "path", ["tools.py", "../own/tools.py", "/etc/tools.py", "data/tools.py", "own/tools"]
)
def test_tools_need_a_folder_of_their_own(tmp_path, path):
    with pytest.raises(InputError, match="tools: it must be a Python file in a folder of its own"):
        small_challenge(tmp_path, task=f'tools = "{path}"')


def test_a_metrics_files_never_go_to_the_runners_with_the_tools(tmp_path):
    challenge = tool_challenge(tmp_path)
    with pytest.raises(InputError, match="the metric grade has files in own/"):
        with_metrics(
            challenge, '"accuracy", "own/grade.py:score"', files={"own/grade.py": "def score(a, b): ..."}
        )


def test_a_task_whose_tools_are_missing_says_so(tmp_path):
    assert "has no tools: own/tool.py is missing" in small_challenge(
        tmp_path, task='tools = "own/tool.py"'
    ).lacks(1)
