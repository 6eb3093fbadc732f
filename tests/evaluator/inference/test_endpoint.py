import json
import threading

import pytest
from PIL import Image

from evaluator.answering.questions import question_of
from evaluator.answering.settings import Asking
from evaluator.chat import Endpoint
from evaluator.errors import Failed, Reason
from evaluator.inference.endpoint import EndpointModel
from evaluator.inference.spending import JournalFile, Price, Spending
from tests.support.endpoints import KEY, VERSION, StandInEndpoint
from tests.support.servers import medvqa
from tests.support.sources import stand_in

ASKING = Asking(system="Be brief.")
OPTIONS = {"A": "liver", "B": "lung"}


@pytest.fixture
def endpoint():
    with StandInEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def ask(endpoint, tmp_path):
    def replies(count, *, price=(0, 0), budget_usd=0, **columns):
        questions = [question_of({"question": f"Row {n}?", **columns}, ASKING, n) for n in range(count)]
        journal, found = JournalFile(tmp_path / "paid.jsonl"), {}
        spending = Spending(Price(*price), budget_usd, journal)
        with Endpoint(endpoint.url, "vlm", "").connected() as chat:
            model = EndpointModel(chat, ASKING, journal, spending, threading.Event())
            for batch in model.replies(questions, lambda scan: [Image.new("RGB", (4, 4), scan)]):
                found |= batch
        return [found[row] for row in range(count)]

    return replies


def test_a_request_has_the_system_line_the_image_and_the_prompt(ask, endpoint):
    (reply,), (request,) = ask(1), endpoint.requests
    system, user = request["messages"]
    assert (reply.text, reply.version, system["content"], request["temperature"]) == (
        "yes",
        VERSION,
        "Be brief.",
        0,
    )
    assert user["content"][0]["image_url"]["url"].startswith("data:image/png;base64,")
    assert user["content"][1]["text"] == "Row 0?\nAnswer briefly."


@pytest.mark.parametrize("shape", ["refusal", "filtered", "azure filter", "gemini filter", 400])
def test_a_refusal_of_any_shape_is_counted_and_the_other_rows_go_on(ask, endpoint, shape):
    endpoint.reply = lambda prompt: shape if "Row 2" in prompt else "A"
    replies = ask(4, options=OPTIONS)
    assert [(reply.text, reply.is_refusal) for reply in replies] == [("A", False)] * 2 + [
        ("", True),
        ("A", False),
    ]


@pytest.mark.parametrize("fault", [400, "no quota"])
def test_an_account_without_credit_stops_the_run_and_is_not_scored_as_refusals(ask, endpoint, fault):
    endpoint.reply = lambda prompt: fault if len(endpoint.paid) >= 3 else "yes"
    with pytest.raises(Failed) as raised:
        ask(40)
    assert raised.value.failure.reason in (Reason.ENDPOINT_REFUSED, Reason.ENDPOINT_UNAVAILABLE)


@pytest.mark.parametrize(("takes_schemas", "answer"), [(True, "B"), (False, "A")])
def test_a_closed_question_without_an_answer_is_asked_once_more(ask, endpoint, takes_schemas, answer):
    endpoint.takes_schemas = takes_schemas
    endpoint.reply = lambda prompt: "A" if "exactly one of: A, B" in prompt else "It is hard to say."
    assert [reply.text for reply in ask(2, options=OPTIONS)] == [answer] * 2
    assert len(endpoint.paid) == 4


def test_a_reasoning_model_gets_room_and_only_its_first_row_is_cut_off(ask, endpoint):
    endpoint.reasoning = 500
    assert [reply.text for reply in ask(6)] == ["yes"] * 6
    assert [written for _, written in endpoint.paid] == [64] + [502] * 6
    assert [reply.text for reply in ask(6)] == ["yes"] * 6 and len(endpoint.paid) == 7


@pytest.mark.parametrize("budget_usd", [0.001, 0.3, 1.0])
def test_a_budget_holds_with_requests_side_by_side(ask, endpoint, budget_usd):
    endpoint.reasoning = 500
    with pytest.raises(Failed, match="would not cover another request"):
        ask(200, price=(10, 30), budget_usd=budget_usd)
    assert budget_usd - 0.14 < endpoint.usd(10, 30) <= budget_usd


def test_a_price_needs_an_endpoint_that_counts_tokens(ask, endpoint):
    endpoint.counts_tokens = False
    with pytest.raises(Failed, match="does not count tokens"):
        ask(5, price=(1, 1), budget_usd=1)
    assert len(endpoint.paid) == 1


@pytest.mark.slow
def test_eval_shows_the_cost_keeps_to_the_budget_and_resumes(endpoint, tmp_path):
    entries = []
    for number in range(30):
        stand_in(tmp_path / f"{number}.png")
        pair = {"question": f"Row {number}?", "options": OPTIONS, "answer": "liver"}
        entries.append({"id": number, "image_path": f"{number}.png", "vqa_pairs": [pair]})
    (tmp_path / "closed.json").write_text(json.dumps(entries))
    endpoint.reply = lambda prompt: "refusal" if "Row 7?" in prompt else "A"
    flags = ["eval", "--endpoint", endpoint.url, "--model", "vlm", "--json_path", tmp_path / "closed.json"]
    flags += ["--data_root", tmp_path, "--out_dir", tmp_path / "out", "--price", 10, 0]

    def run(*more):
        return medvqa(*flags, *more, env={"MEDVQA_ENDPOINT_KEY": KEY}, input="")

    unasked = run("--budget_usd=0.2")
    assert "30 questions will cost about $0.30" in unasked.stderr and len(endpoint.paid) == 3
    stopped = run("--budget_usd=0.2", "--yes")
    assert stopped.returncode == 1 and "of $0.20 are spent" in stopped.stderr
    done = run("--budget_usd=1", "--yes", "--resume")
    assert done.returncode == 0, done.stderr

    summary = json.loads((tmp_path / "out/summary_vlm.json").read_text())
    assert (summary["versions"], summary["refusals"], summary["usd"]) == ([VERSION], 1, 0.29)
    assert summary["scores"]["choice_accuracy"] == pytest.approx(29 / 30)
    assert len(endpoint.paid) == 29
    assert KEY not in "".join(path.read_text() for path in (tmp_path / "out").iterdir())


def test_reasoning_that_has_no_opening_mark_gets_room(ask, endpoint):
    endpoint.reply = lambda prompt: f"{'Let me look. ' * 10}</think>A cyst"
    assert all(reply.text.endswith("A cyst") for reply in ask(3))


def test_a_wordy_model_is_given_room_once_and_keeps_the_tasks_length(ask, endpoint):
    endpoint.reply = lambda prompt: "A cyst. " * 20
    assert {len(reply.text) for reply in ask(6)} == {64}
    assert len(endpoint.paid) == 7


def test_many_rejected_rows_are_refusals_while_the_endpoint_answers_others(ask, endpoint):
    endpoint.reply = lambda prompt: 400 if "Row" in prompt and "Row 0" not in prompt else "yes"
    assert [reply.is_refusal for reply in ask(30)] == [False] + [True] * 29


def test_an_endpoint_that_rejects_every_row_is_not_scored(ask, endpoint):
    endpoint.reply = lambda prompt: 413 if "Row" in prompt else "yes"
    with pytest.raises(Failed, match="rejects every"):
        ask(3)
