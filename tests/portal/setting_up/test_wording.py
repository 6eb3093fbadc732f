"""A message in the browser names no flag, no path on the server and no key of the challenge file."""

import ast
import pickle
import re
from pathlib import Path
from string import Formatter

import pytest

from evaluator.benchmarks.annotations import regions_of
from evaluator.errors import InputError
from evaluator.media.formats import store_media
from evaluator.messages import Control, Fix, Message, OnServer
from evaluator.tables.rows import Row
from portal.web.rendering import notice
from portal.web.wording import CONTROLS, FIXES, worded
from tests.portal.setting_up.jargon import jargon_in
from tests.portal.setting_up.test_imports import ROWS, stage
from tests.support.web import Site

ROOT = Path(__file__).parents[3]
# Every other module may be heard in a browser. Each of these names a module or a package.
NOT_FOR_BROWSERS = {
    "the command line's own words": ["evaluator/messages.py"],
    "commands, and a portal's start": [
        *("portal/cli", "portal/client", "portal/deploy", "portal/runner", "portal/doctor.py"),
        *("portal/server.py", "portal/opening.py", "portal/settings.py", "portal/hosting.py", "portal/store"),
        *("evaluator/inference", "evaluator/sharing.py", "evaluator/card/report.py", "evaluator/locking.py"),
    ],
    "choices that only `medvqa import` has": [
        "evaluator/benchmarks/selection.py",
        "evaluator/importing/hub_source.py",
    ],
    "runners, and the logs of teams' programs": [
        *("evaluator/running", "evaluator/answering", "evaluator/demo", "portal/queue/leases.py"),
    ],
    "Admin's Queue, which is for whoever runs the machines": ["portal/backup"],
}
MEANT = (
    # To someone who is editing the challenge file itself.
    *("track_of = ", "among its earlier_names"),
    # In Queue, or under a heading for whoever runs the server.
    *("MEDVQA_ORGANIZERS", "Set MEDVQA_STORAGE", "set MEDVQA_READER", "MEDVQA_WORKER is false"),
    # The path is inside a team's own repo.
    "arrived damaged",
)
_PATH = re.compile(r"(^|[._])(path|folder|root|media|location|FILE_NAME)$")


def sentences(node):
    """The texts in a module's code, but for docstrings, the API's own manual and what is for the server."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_apart = isinstance(node, ast.Call) and re.match(r"OnServer$|_?logg", ast.unparse(node.func))
    if is_docstring or is_apart or (isinstance(node, ast.keyword) and node.arg == "description"):
        return
    if isinstance(node, ast.JoinedStr):
        yield "".join(map(as_printed, node.values))
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from sentences(child)


def as_printed(part):
    if isinstance(part, ast.Constant):
        return part.value
    # A name in quotes is the user's own.
    return "/srv/path" if _PATH.search(ast.unparse(part.value)) and part.conversion == -1 else "X"


def test_no_text_that_can_reach_a_browser_names_a_flag_a_path_or_a_key():
    apart = tuple(name for names in NOT_FOR_BROWSERS.values() for name in names)
    assert [name for name in apart if not (ROOT / name).exists()] == []
    found = []
    for path in (*ROOT.glob("evaluator/**/*.py"), *ROOT.glob("portal/**/*.py")):
        name = path.relative_to(ROOT).as_posix()
        if not name.startswith(apart):
            texts = (text for text in sentences(ast.parse(path.read_text("utf-8"))) if " " in text)
            found += [(name, text) for text in texts if jargon_in(text)]
    assert [(name, text) for name, text in found if not any(words in text for words in MEANT)] == []


def test_the_browser_words_every_fix_from_the_facts_that_the_command_line_needs_too():
    def facts(words):
        return {name for _, name, _, _ in Formatter().parse(words) if name}

    assert (set(FIXES), set(CONTROLS)) == (set(Fix), set(Control))
    assert [fix for fix in Fix if facts(FIXES[fix]) - facts(fix.value)] == []


def test_an_error_from_another_process_is_still_worded_by_each_door(caplog):
    inner = Message(Path("/srv/ours/{rows}.csv"), " has moved. ", OnServer("Run `medvqa lock`."))
    error = pickle.loads(pickle.dumps(InputError(inner, " Or use ", Control.RECUT, ".")))
    assert str(error) == "/srv/ours/{rows}.csv has moved. Run `medvqa lock`. Or use --recut."
    page = notice("bad", error)
    assert "{rows}.csv has moved. Whoever runs the server" in page and "“Draw the splits anew”" in page
    assert not jargon_in(page) and "medvqa lock" in caplog.text


@pytest.mark.parametrize(
    ("rows", "how", "words"),
    [
        (
            f"{ROWS}gone.png,Is it?,yes\n",
            {},
            "gone.png: not found\nNo split was changed. Upload those images",
        ),
        (f"{ROWS}3.png,Is it?,\n", {}, "with “Leave out rows that lack an image or answer”"),
        (ROWS.replace("answer", "truth"), {}, "under “Right answer (the reference)”"),
        ("ID,image,question,answer\n1,1.png,A?,x\n1,1.png,B?,x\n", {}, "choose it under “Patient or case”"),
        (ROWS, {"append": True, "recut": True}, "cannot go with “Add to the rows that are there”"),
        (ROWS, {"phase": "main", "cut": "sample=1"}, "“For the phase” is for the public"),
    ],
)
def test_a_failed_import_names_the_forms_own_fields(portal, rows, how, words):
    problem = worded(stage(portal, rows, **how).problem)
    assert words in problem and not jargon_in(problem)


@pytest.mark.parametrize("name", ["a.png", "a.nii", "a.nii.gz", "a.dcm", "a.mp4"])
def test_a_decoders_own_words_name_no_folder_of_the_server(tmp_path, name):
    start = {".dcm": bytes(128) + b"DICM", ".mp4": b"\0\0\0\0ftypisom"}.get(Path(name).suffix, b"")
    (path := tmp_path / name).write_bytes(start + b"damaged" * 100)
    with pytest.raises(InputError, match="unreadable") as of_image:
        store_media(path, tmp_path)
    with pytest.raises(InputError, match="cannot be read") as of_mask:
        regions_of(Row("t.csv", "line", 2, {"mask": name}), tmp_path.joinpath)
    assert tmp_path.parent.name not in f"{of_image.value} {of_mask.value}"


def test_a_refusal_names_the_field_to_a_browser_and_the_key_to_a_program(portal):
    site = Site(portal)
    browser, program = site.client("chair"), site.client()
    secret = browser.post("/api/v1/keys", json={"role": "organizer"}).json()["key"]
    program.headers["Authorization"] = f"Bearer {secret}"
    task = {
        "number": 7,
        "title": "T",
        "kind": "answers",
        "metrics": "f1",
        "rank_by": "bleu",
        "accepts": "repo",
    }
    for route, body, field, key in (
        ("set-up/task", task, "Task 7, Ranks: ", "tasks[1].rank_by: "),
        ("set-up/task", task | {"metrics": "f1, f2"}, "Task 7, Metrics: ", "tasks[1].metrics[1]: "),
        ("set-up/pages", {"pages": [{"title": "x" * 61}]}, "Page 1, Title: ", "pages[0].title: "),
        ("rules/phases", {"value": [{"name": "main", "closes": "soon"}]}, "Phase 1, Closes: ", "phases[0]."),
    ):
        for client, start in ((browser, field), (program, key)):
            assert client.post(f"/api/v1/admin/{route}", json=body).json()["detail"].startswith(start)
    stage(portal, f"{ROWS}gone.png,Is it?,yes\n")
    for address in ("/panes/data", "/api/v1/admin/set-up/import"):
        text = browser.get(address).text
        assert "Upload those images" in text and not jargon_in(text)
