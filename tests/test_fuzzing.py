"""Damaged files and odd requests get a refusal, never a crash. FUZZ_EXAMPLES makes the search longer."""

import io
import json
import os
import re
from contextlib import suppress
from urllib.parse import quote, urlencode

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from evaluator.benchmarks import find_config, format_of
from evaluator.benchmarks.gi_images import read_mapping, read_prompts
from evaluator.benchmarks.runs import read_run
from evaluator.challenge.config import Config
from evaluator.challenge.rules import parse_moment
from evaluator.errors import MedVQAError
from evaluator.kinds import KINDS
from evaluator.limits import Limits
from evaluator.ranking.cases import read_cases
from evaluator.ranking.of_cases import rank_cases
from evaluator.repos import parse_repo
from evaluator.running.environments.requirements import without_markdown
from evaluator.scoring.scores import score
from tests.support.challenges import CONFIG, as_answer, small_challenge
from tests.support.web import Site

pytestmark = pytest.mark.slow
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 150))
FUZZING = settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
ROW = {"id": "1", "image": "a.png", "question": "Is it? A: yes B: no", "answer": "yes"}
PAIR = {"question_type": "t", "question": "Which?", "options": {"A": "x", "B": "y"}, "answer": "A"}
PIECES = [
    b"",
    b'"',
    b"\n",
    b"\r",
    b",",
    b"|",
    b"\0",
    b"\xff",
    b"[]",
    b"{}",
    b"null",
    b"1e999",
    b"-1",
    b"\\ud800",
    b"9" * 5000,
]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("\ud800")
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
)


def workbook():
    (book := openpyxl.Workbook()).active.append(list(ROW))
    book.active.append(list(ROW.values()))
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet():
    pq.write_table(pa.Table.from_pylist([ROW]), buffer := io.BytesIO())
    return buffer.getvalue()


def as_benchmark(preset, number=1):
    def read(path):
        task = find_config(preset).task(number)
        task = task.model_copy(update={"metrics": [name for name in task.metrics if name != "gi/meteor"]})
        items = format_of(task).references(path)
        score(task, items, {item.key: as_answer(item.references[0]) for item in items})
        score(task, items, read_run(task, path, items))

    return read


def as_output(kind):
    return lambda path: KINDS[kind].parse(path.read_bytes(), rows=1, limits=Limits())


READERS = {
    "table.csv": (
        as_benchmark("custom"),
        b'id,image,question,answer,options\n1,a.png,"Is it, or not?",yes,\n',
    ),
    "table.xlsx": (as_benchmark("custom"), workbook()),
    "table.parquet": (as_benchmark("custom"), parquet()),
    "table.json": (
        as_benchmark("custom"),
        [ROW | {"options": ["yes", "no"], "keywords": ["a"], "type": "t"}],
    ),
    "gi.json": (
        as_benchmark("gi-2025"),
        [{"img_id": "a", "index": 0, "question": "Is it?", "answer": "yes"}],
    ),
    "vqa-med.txt": (as_benchmark("vqa-med-2021", 2), b"synpic1|Is it?|Where?\nsynpic2|What?\n"),
    "deep.json": (
        as_benchmark("deeptumorvqa"),
        [ROW | {"correct_option": "A", "question_subtype": "t", "spacing": [1]}],
    ),
    "neuro.json": (as_benchmark("mm-neuroonco"), [{"id": 1, "image_path": "a.png", "vqa_pairs": [PAIR]}]),
    "prompts.json": (read_prompts, {"a": {"q": ["one", "two"]}}),
    "mapping.json": (lambda path: read_mapping(path, [1, 2]), {"1": ["a", "b"]}),
    "answers.json": (as_output("answers"), {"predictions": [{"index": 0, "answer": "yes"}]}),
    "questions.json": (as_output("questions"), {"predictions": [{"index": 0, "answer": ["Is it?"]}]}),
    "cases.csv": (
        lambda path: rank_cases(read_cases(path), sign=1).sections(),
        b"task,case,algorithm,value\nt,1,a,0.5\nu,1,b,1\n",
    ),
    "challenge.toml": (
        Config.read,
        CONFIG.format(top="phases = [{name='a', closes=2030-01-01T00:00:00Z}]", task="").encode(),
    ),
}


def with_one_value_changed(data, value):
    if not isinstance(value, list | dict) or not data.draw(st.integers(0, 5)):
        return data.draw(VALUES)
    changed = value.copy()
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed[key] = with_one_value_changed(data, value[key])
    return changed


@pytest.mark.parametrize("name", READERS)
@FUZZING
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(name, tmp_path, data):
    read, content = READERS[name]
    if not isinstance(content, bytes):
        content = json.dumps(with_one_value_changed(data, content)).encode()
    for _ in range(data.draw(st.integers(0, 3))):
        at, piece = (
            data.draw(st.integers(0, len(content))),
            data.draw(st.sampled_from(PIECES) | st.binary(max_size=3)),
        )
        content = content[:at] + piece + content[at + data.draw(st.sampled_from([0, 1, len(piece)])) :]
    (path := tmp_path / name).write_bytes(content)
    try:
        read(path)
    except MedVQAError as error:
        assert len(str(error)) > 15


@pytest.mark.parametrize(
    ("name", "at", "piece"),
    [
        ("table.xlsx", 1780, b"null" * 20),
        ("table.parquet", 8, b"\xff" * 9),
        ("challenge.toml", None, b"x = " + b"9" * 5000),
    ],
    ids=["deflate stream", "page header", "long number"],
)
def test_what_fuzzing_found_is_refused(tmp_path, name, at, piece):
    read, content = READERS[name]
    (tmp_path / name).write_bytes(content[:at] + piece + (content[at + len(piece) :] if at else b""))
    with pytest.raises(MedVQAError, match=name):
        read(tmp_path / name)


@FUZZING
@given(st.text() | st.from_regex(r"20\d\d-\d\d-\d\d \d\d:\d\d [\w/+.-]+", fullmatch=True))
def test_typed_text_is_read_or_refused(text):
    with suppress(ValueError):
        assert parse_moment(text).tzinfo
    with suppress(MedVQAError):
        assert parse_repo(text)[0].count("/") == 1
    assert isinstance(without_markdown(text), str)


@pytest.fixture
def challenge(tmp_path):
    return small_challenge(tmp_path / "challenge", task='accepts = ["repo", "file"]')


def test_schemathesis_finds_no_server_error(portal, driver, monkeypatch):
    monkeypatch.setattr(portal.rates, "count", lambda *_: None)
    driver.scored(driver.user("ada"))
    site, faults = Site(portal), {}
    chair, runner = site.client("chair"), site.runner()
    schema = schemathesis.openapi.from_dict(site.app.openapi())
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 70
    for operation in sorted(operations, key=lambda one: not one.path.startswith("/api/v1/runner")):
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @settings(FUZZING, max_examples=max(10, EXAMPLES // 15))
        @given(st.one_of(modes), st.booleans())
        def call(case, of_what_exists):
            path = (
                dict.fromkeys(case.path_parameters or (), 1) if of_what_exists else case.path_parameters or {}
            )
            body = (
                {}
                if isinstance(case.body, schemathesis.core.NotSet)
                else {"content": json.dumps(case.body, default=repr)}
            )
            client = runner if "/runner/" in case.path else chair
            url = case.path.format_map(
                {name: quote(str(value), safe="", errors="replace") for name, value in path.items()}
                | dict.fromkeys(set(re.findall(r"{(\w+)}", case.path)) - set(path), 1)
            )
            query = urlencode(case.query or {}, doseq=True, errors="replace")
            try:
                status = client.request(
                    case.method, f"{url}?{query}", headers={"Content-Type": "application/json"}, **body
                ).status_code
            except Exception as error:
                status = repr(error)[:200]
            if not isinstance(status, int) or status >= 500:
                faults[f"{case.method} {case.path}"] = url, query, body, status
            site.leaderboards.refresh()

        call()
    assert faults == {}
