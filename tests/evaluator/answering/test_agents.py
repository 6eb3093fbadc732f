"""The turns of a model that calls tools."""

import pytest
from PIL import Image

from evaluator.answering.questions import Question
from evaluator.answering.scans import data_url
from evaluator.answering.settings import Settings
from evaluator.answering.tool_calls import reply_with_calls
from evaluator.encoders import has_vision
from evaluator.running.guest.site.medvqa_agent import Conversation, opening
from tests.support.needs import need

CALL = '{"name": "measure", "arguments": {"target": "liver"}}'
READ = {"name": "measure", "arguments": {"target": "liver"}}


@pytest.mark.parametrize(
    ("text", "content", "calls"),
    [
        (
            f"I will look.\n<tool_call>\n{CALL}\n</tool_call><tool_call>{CALL}</tool_call>",
            "I will look.",
            [READ] * 2,
        ),
        (CALL.replace("arguments", "parameters"), "", [READ]),
        (f"[{CALL}]", "", [READ]),
        (f"<tool_call>{CALL[:-5]}", "", [{"name": "measure", "arguments": CALL[:-5]}]),
        ('{"answer": "B"}', '{"answer": "B"}', []),
        ("[]", "[]", []),
        ("12", "12", []),
    ],
)
def test_calls_are_found_as_families_of_models_write_them(text, content, calls):
    assert reply_with_calls(text) == {"content": content, "tool_calls": calls}


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llava", "qwen3_vl"])
def test_a_model_that_sees_gets_a_tools_image_and_a_batch_changes_no_reply(family, monkeypatch):
    need(has_vision(), "the vision extra is not installed")
    from evaluator.answering import agents
    from tests.support.tiny_vlms import tiny

    monkeypatch.setattr(agents, "AGENT_TURN_TOKENS", 8)
    questions = [Question((), "Is it?", "Is it?", {}, (), index) for index in range(3)]
    colours = ["red", "blue", None]

    def start(question):
        colour = colours[question.index]
        image = (
            {"image_base64": data_url(Image.new("RGB", (28, 28), colour)).partition(",")[2]} if colour else {}
        )
        conversation = Conversation(
            opening("", question.prompt), [{"name": "crop"}], 1, lambda calls: [image]
        )
        conversation.take({"tool_calls": [{"name": "crop", "arguments": {}}]})
        return conversation

    def replies(batch_size, questions=questions):
        settings = Settings(model="", max_new_tokens=8, thinking_tokens=0, batch_size=batch_size)
        batches = agents.AgentEngine(*tiny(family), settings).replies(questions, start)
        return [reply for batch in batches for reply in batch.values()]

    together = replies(3)
    assert together == replies(1) and len(set(together)) == 3
    assert replies(1, [Question((), "Is it?", "Is it?", {}, ("yes", "no"), 0)])[0] in ("yes", "no")
