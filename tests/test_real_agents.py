"""A real small model goes through the agents' loop: behind `transformers serve`, and as a model of the Hub.

SmolLM2 was not trained to call tools. Its template here shows it a call, so this tries plumbing, not quality.
"""

import json
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from evaluator.errors import Failed
from portal.scoring.trajectories import trajectory_lines
from portal.submissions.history import run_log
from portal.submissions.intake import submit_repo
from tests.support.endpoints import take_endpoints_steps
from tests.support.models import TAKES_MODELS
from tests.support.radiology import with_torch
from tests.support.repos import write_folder
from tests.support.servers import transformers_serve
from tests.support.tools import tool_challenge
from tests.support.web import Site

pytestmark = pytest.mark.slow
TOOL = """
def look_up(row):
    "Tells the answer."
    return {"answer": "no" if row["image_id"][-1] in "13" else "yes"}
"""
CHAT_TEMPLATE = """
{%- macro turn(role, text) %}<|im_start|>{{ role }}
{{ text }}<|im_end|>
{% endmacro %}
{%- set call = '<tool_call>{"name": "look_up", "arguments": {}}</tool_call>' %}
{%- for answer in ("no", "yes", "yes", "no") %}
{{- turn("user", messages[0].content) + turn("assistant", call) }}
{{- turn("tool", '{"answer": "%s"}' % answer) + turn("assistant", answer) }}
{%- endfor %}
{%- for message in messages %}
{{- turn(message.role, call if message.tool_calls and tools else message.content) }}
{%- endfor %}<|im_start|>assistant

"""
RESPONSE_TEMPLATE = {
    "defaults": {"role": "assistant"},
    "start_anchor": "<|im_start|>assistant\n",
    "fields": {
        "tool_calls": {
            "open": "<tool_call>",
            "close": "</tool_call>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": "{content}"},
        },
        "content": {"close": "<|im_end|>", "content": "text"},
    },
}


@pytest.fixture(scope="module")
def weights():
    return Path(
        snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"])
    )


def files_of(weights, **settings):
    files = {path.name: path.read_bytes() for path in weights.glob("*.*")}
    tokenizer = json.loads(files["tokenizer_config.json"]) | settings
    return files | {"tokenizer_config.json": json.dumps(tokenizer).encode()}


@pytest.fixture
def driver(start_driver, tmp_path):
    task = TAKES_MODELS + 'control_rows = false\ngives = "nothing"\nasking.thinking_tokens = 0'
    return start_driver(with_torch(tool_challenge(tmp_path / "challenge", TOOL, task=task)))


def assert_each_row_called_and_answered(driver):
    run = driver.latest_run(driver.user("chair"), 1)
    assert run.state == "scored", run.message + run_log(driver.portal, driver.user("chair"), run.id)
    lines = [
        json.loads(line)
        for line in trajectory_lines(driver.portal, driver.user("chair"), run.id, hidden=True)
    ]
    results = {line["id"]: line["trajectory"][0]["result"]["answer"] for line in lines}
    assert results == {"public-0": "yes", "public-1": "no", "public-2": "yes", "public-3": "no"}
    page = Site(driver.portal).client("chair").get(f"/runs/{run.id}/trajectory?hidden=true").text
    assert (page.count("Answer: <b>yes"), page.count("Answer: <b>no")) == (2, 2)


def test_a_real_model_behind_transformers_serve_calls_a_tool_and_answers_from_its_result(
    driver, weights, tmp_path
):
    files = files_of(weights, chat_template=CHAT_TEMPLATE, response_template=RESPONSE_TEMPLATE)
    with transformers_serve(write_folder(tmp_path / "SmolLM2", files)) as (url, name):
        form = {"name": name, "url": url, "model": name, "may_get_public": True, "accepts_cost": True}
        Site(driver.portal).post("admin/tasks/1/endpoints", **form).raise_for_status()
        take_endpoints_steps(driver)
    assert_each_row_called_and_answered(driver)


def test_a_model_of_the_hub_that_takes_only_text_is_driven_in_the_sandbox(driver, weights, hub, machine):
    ada = driver.user("ada")
    hub.push("ada/agent", files_of(weights))
    with pytest.raises(Failed, match="its chat template takes none"):
        submit_repo(driver.portal, ada, task=1, repo="ada/agent")
    hub.push("ada/agent", files_of(weights, chat_template=CHAT_TEMPLATE))
    submit_repo(driver.portal, ada, task=1, repo="ada/agent")
    driver.run_next(machine)
    assert_each_row_called_and_answered(driver)
