"""A script and the organizers' tools, each in its sandbox."""

import base64
import io
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from PIL import Image

from evaluator.errors import Reason
from evaluator.items import Split
from evaluator.pipeline import evaluate
from evaluator.running.tools.trajectory import Trajectory
from evaluator.starters import starter_files
from tests.support import sandboxes
from tests.support.repos import script
from tests.support.servers import until
from tests.support.tools import (
    ASKS_THE_TOOL,
    CODE_CANARY,
    HIDDEN_RESULT,
    assert_nothing_was_found,
    searching_script,
    tool_challenge,
)


@pytest.fixture
def challenge(tmp_path):
    return tool_challenge(tmp_path / "challenge")


def test_a_script_answers_through_the_tools_in_every_shard(run_repo, tmp_path):
    challenge = tool_challenge(tmp_path / "sharded", task="shard_rows = 3")
    result, progress = run_repo(script(ASKS_THE_TOOL), challenge=challenge)
    assert result.failure is None, progress.log + progress.hidden_log
    assert [result.scores[split].scores["accuracy"] for split in (Split.PUBLIC, Split.PRIVATE)] == [1, 1]
    calls = list(Trajectory(progress.trajectory).calls())
    assert [(call.index, call.step, call.tool, call.arguments) for call in calls] == [
        (index, 1, "look_up", {"part": "answer"}) for index in (0, 1)
    ]
    assert {call.result["answer"] for call in calls} == {"yes", "no"}


@pytest.mark.parametrize("kind", sandboxes.KINDS)
def test_script_and_tools_each_get_only_what_is_theirs(run_repo, machine_of, challenge, kind):
    machine = machine_of(kind)
    reference = next(challenge.folder.glob("data/task1/public*"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reach = [{"port": listener.getsockname()[1]}, {"path": str(reference)}, {"path": "data.json"}]
        files = searching_script(extra=[machine.folder, challenge.folder, "/tmp"], reach=reach)
        result, progress = run_repo(files, machine=machine)
    assert result.failure is None, progress.log + progress.hidden_log
    for log in (progress.log, progress.hidden_log):
        assert_nothing_was_found(log)
        assert "TOOLS REACH [False, False, '7b227361']" in log
    assert HIDDEN_RESULT in progress.hidden_log and HIDDEN_RESULT not in progress.log
    assert HIDDEN_RESULT not in str(list(Trajectory(progress.trajectory).calls()))


def test_the_search_finds_the_tools_where_there_is_no_sandbox(run_repo, machine, challenge):
    trusting = replace(machine, problem="None here.", trusted=[f"{run_repo.owner}/model"])
    _, progress = run_repo(searching_script(extra=[challenge.folder]), machine=trusting)
    assert str(challenge.folder / "own/tools.py") in progress.log


@pytest.mark.parametrize("kind", sandboxes.KINDS)
def test_a_rehearsal_cannot_reach_the_tools_of_another_teams_hidden_run(
    run_repo, machine_of, challenge, hub, kind
):
    machine, seen, done = machine_of(kind), [], threading.Event()
    hub.push("other/model", script("print('AT', os.environ['MEDVQA_TOOLS']); time.sleep(60 * hidden)"))

    def report(progress):
        seen.append(progress)
        if done.is_set():
            raise KeyboardInterrupt

    with ThreadPoolExecutor(1) as pool:
        pool.submit(evaluate, challenge, challenge.config.task(1), machine, "other/model", report=report)
        try:
            theirs = until(lambda: seen and seen[-1].hidden_log.partition("AT ")[2].strip())
            tries = f"""
                import medvqa_tools
                medvqa_tools._SOCKET = {theirs!r}
                try:
                    print(medvqa_tools.call(0, "look_up", {{"part": "note"}}))
                except OSError as error:
                    print("REFUSED", type(error).__name__)
            """
            _, progress = run_repo(script(tries), machine=machine)
        finally:
            done.set()
    assert "REFUSED FileNotFoundError" in progress.log and HIDDEN_RESULT not in progress.log


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"raise KeyError('{CODE_CANARY}')", "The tool broken raised an exception."),
        ("while True: pass", "The tool broken took more than 1 seconds."),
        ("import os; os._exit(3)", "The tool broken has ended its process."),
        ("return {'set': {1}}", "The tool broken raised an exception."),
    ],
)
def test_a_tool_that_fails_is_the_platforms_fault_and_only_organizers_read_why(
    run_repo, tmp_path, body, words
):
    challenge = tool_challenge(tmp_path / "c", f"def broken(row):\n    print('{CODE_CANARY}')\n    {body}\n")
    goes_on = """
        from medvqa_tools import call
        try:
            call(0, "broken")
        except Exception:
            time.sleep(600)
    """
    result, progress = run_repo(script(goes_on), challenge=challenge, tool_seconds=1)
    assert (result.failure.reason, result.failure.fault) == (Reason.TOOL_FAILED, "platform")
    assert result.failure.detail == words
    assert CODE_CANARY in progress.hidden_log and CODE_CANARY not in progress.log
    assert [call.result for call in Trajectory(progress.trajectory).calls()] == [{"error": words}]


def test_tools_have_their_own_packages_see_the_rows_image_and_may_return_one(run_repo, tmp_path):
    tools = """
from PIL import Image
import six

def zoom(row, factor: int):
    image = Image.open(row["file_name"])
    return {"image": image.resize((8 * factor, 8)), "columns": sorted(row)}
"""
    challenge = tool_challenge(
        tmp_path / "c", tools, files={"requirements.txt": "\ufeffpillow\r\nsix # old\r\n"}
    )
    body = """
        import importlib.util
        from medvqa_tools import call
        result = call(0, "zoom", {"factor": 3})
        print(importlib.util.find_spec("six"), result["columns"], "IMAGE", result["image_base64"])
    """
    result, progress = run_repo(script(body), challenge=challenge)
    assert result.failure is None, progress.log + progress.hidden_log
    assert "None ['file_name', 'image_id', 'img_id', 'index', 'question']" in progress.log
    assert "six" not in progress.log
    content = base64.b64decode(progress.log.partition("IMAGE ")[2].split()[0])
    assert Image.open(io.BytesIO(content)).size == (24, 8)
    trajectory = Trajectory(progress.trajectory)
    (call,) = trajectory.calls()
    assert trajectory.image(call.image) == content and "image_base64" not in call.result


def test_wrong_and_oversized_calls_get_errors_and_threads_may_call_at_once(run_repo, challenge):
    body = """
        import socket
        from concurrent.futures import ThreadPoolExecutor
        from medvqa_tools import call, call_many
        import numpy
        if not hidden and len(rows) == 2:
            print("HUGE", call(0, "look_up", {"part": "x" * 3_000_000}))
            print("DEEP", call(0, "look_up", {"part": json.loads("[" * 500 + "]" * 500)}))
            print("MANY", call_many(0, [("look_up", {"part": "note"})] * 17)[15:])
            print("LONG", call(numpy.int64(0), "look_up", {"part": "note", "times": 1_000_000}))
            for garbage in (b"\\xff", b"[]", b'{"index": 0, "calls": [1]}'):
                with socket.socket(socket.AF_UNIX) as line:
                    os.chdir(Path(os.environ["MEDVQA_TOOLS"]).parent)
                    line.connect("socket")
                    line.sendall(garbage)
                    line.shutdown(socket.SHUT_WR)
                    print("RAW", line.recv(1000).decode())
            os.chdir(WORK)
            with ThreadPoolExecutor(40) as pool:
                results = list(pool.map(lambda _: call(1, "look_up", {"part": "note"}), range(400)))
            print("GRANTED", sum("note" in result for result in results))
    """
    result, progress = run_repo(script(f"        WORK = os.getcwd(){body}"))
    assert result.failure is None, progress.log
    assert "HUGE {'error': \"A round's calls may have 32,768 bytes together.\"}" in progress.log
    assert "DEEP {'error': 'The arguments are nested too deeply.'}" in progress.log
    assert "MANY [{'note': 'published'}, {'error': 'A round may have 16 calls" in progress.log
    assert "LONG {'error': 'The result has more than 4 MB. Ask for less.'}" in progress.log
    assert progress.log.count("That is not a call") == 3 and "GRANTED 3\n" in progress.log


def test_the_starter_for_agents_goes_through_the_loop(run_repo, challenge):
    assert challenge.config.task(1).starter == "agent"
    result, progress = run_repo(starter_files("agent", 1))
    assert result.failure is None, progress.log
    assert [call.result["answer"] in ("yes", "no") for call in Trajectory(progress.trajectory).calls()] == [
        True
    ] * 2
