"""An endpoint that calls tools, through our loop."""

import json

import pytest

from evaluator.running.machine import Machine
from evaluator.running.sandboxes.base import NoSandbox
from portal.scoring.trajectories import trajectory_lines
from portal.submissions.sample_calls import try_tools
from tests.support.endpoints import PROMPT_TOKENS, VERSION, StandInEndpoint, take_endpoints_steps
from tests.support.models import STANDING, TAKES_MODELS
from tests.support.portals import leaderboard
from tests.support.tools import TOOLS, tool_challenge
from tests.support.web import Site

SHOWS = '''

def show(row):
    """Shows the case."""
    return b"not a real picture"
'''


class CallingEndpoint(StandInEndpoint):
    """It checks a conversation as OpenAI does. `turn` gets the results so far, and gives calls or a text."""

    def answer(self, request, key):
        messages, waiting = request["messages"], []
        for message in messages:
            if message["role"] == "tool":
                assert isinstance(message["content"], str) and waiting.pop(0) == message["tool_call_id"]
                continue
            assert not waiting, "An assistant message with 'tool_calls' must be followed by tool messages."
            waiting = [call["id"] for call in message.get("tool_calls", ())]
            # vLLM and transformers parse the earlier calls' arguments.
            assert all(
                isinstance(json.loads(call["function"]["arguments"]), dict)
                for call in message.get("tool_calls", ())
            )
        assert request.get("tools") != []
        results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
        reply = self.turn(results, "tools" in request)
        if isinstance(reply, int):
            return reply, {
                "error": {"message": '"auto" tool choice requires --enable-auto-tool-choice; tools'}
            }
        self.paid.append(("", 10))
        calls = [
            {
                "id": f"call_{len(results)}_{at}",
                "type": "function",
                "function": {"name": name, "arguments": text},
            }
            for at, (name, text) in enumerate(reply if isinstance(reply, list) else ())
        ]
        message = {"role": "assistant", "content": None, "tool_calls": calls} if calls else {"content": reply}
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": 10}
        choice = {"finish_reason": "tool_calls" if calls else "stop", "message": message}
        return 200, {"model": VERSION, "choices": [choice], "usage": usage}


@pytest.fixture
def challenge(tmp_path):
    task = TAKES_MODELS + 'control_rows = false\ngives = "nothing"\n'
    return tool_challenge(tmp_path / "challenge", TOOLS + SHOWS, top=STANDING, task=task)


@pytest.fixture
def endpoint():
    with CallingEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def add(portal, endpoint):
    form = {"name": "Agent", "url": endpoint.url, "model": "m", "may_get_public": True, "accepts_cost": True}
    return lambda **more: (
        Site(portal).client("chair").post("/api/v1/admin/tasks/1/endpoints", json=form | more)
    )


@pytest.fixture
def calls_of(portal, driver, endpoint, add):
    def run(turn):
        endpoint.turn = turn
        add().raise_for_status()
        take_endpoints_steps(driver)
        return [
            json.loads(line)["trajectory"]
            for line in trajectory_lines(portal, driver.user("chair"), 1, hidden=True)
        ]

    return run


def test_malformed_and_parallel_calls_are_answered_and_rows_that_ask_the_same_stay_apart(
    portal, endpoint, calls_of
):
    def turn(results, has_tools):
        if not results:
            return [("look_up", '{"part": "answer"'), ("look_up", "[1]"), ("lookup", "{}"), ("", "")]
        return results[-1].get("answer") or [("show", ""), ("look_up", '{"part": "answer"}')]

    trajectories = calls_of(turn)
    assert leaderboard(portal).all_rows[0].scores["accuracy"] == 1 and len(trajectories) == 4
    assert [(call["step"], "error" in call["result"]) for call in trajectories[0]] == [(1, True)] * 4 + [
        (2, False)
    ] * 2
    assert "must be a JSON object" in trajectories[0][0]["result"]["error"]
    first, last = endpoint.requests[0], max(endpoint.requests, key=lambda request: len(request["messages"]))
    assert "image_url" not in str(first) and first["tools"][0]["function"]["name"] == "look_up"
    assert last["messages"][-1]["content"][1]["image_url"]["url"].startswith("data:image/png;base64,")


def test_an_agent_that_never_stops_calling_is_offered_no_tools_in_its_last_turn(portal, calls_of):
    trajectories = calls_of(
        lambda results, has_tools: [("look_up", '{"part": "note"}')] if has_tools else "yes"
    )
    assert [[call["step"] for call in own] for own in trajectories] == [[1, 2, 3]] * 4
    assert leaderboard(portal).all_rows[0].scores["accuracy"] == 0.75


def test_an_endpoint_that_takes_no_tools_is_never_scored_without_them(portal, driver, endpoint, add):
    endpoint.turn = lambda results, has_tools: 400 if has_tools else "yes"
    add().raise_for_status()
    take_endpoints_steps(driver)
    run = driver.latest_run(driver.user("chair"), 1)
    assert run.reason == "endpoint_refused" and "enable-auto-tool-choice" in run.message


def test_the_estimate_counts_every_turn(portal, endpoint, add, tmp_path):
    try_tools(portal, Machine(tmp_path / "runner", portal.hub, NoSandbox(), "As on a Space."))
    endpoint.turn = lambda results, has_tools: "yes" if results else [("look_up", '{"part": "answer"}')]
    reply = add(accepts_cost=False, price_in=1000, price_out=0, budget_usd=50)
    portal.sample_tools[1].close()
    assert "4 public rows with what the tools return for them. That will cost about $8.00" in reply.text
