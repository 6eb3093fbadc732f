"""A model on the Hub as an entrant."""

import json

import pytest

from evaluator.challenge.config import Config
from evaluator.encoders import has_vision
from evaluator.errors import Failed, InputError, Reason
from evaluator.model_files import only_model
from evaluator.running.job import RunnerStatus
from portal.setting_up.description import TaskEdit, edit_task
from portal.submissions.changes import Change, change_entry
from portal.submissions.history import one_submission, own_submissions, run_log
from portal.submissions.intake import submit_repo, submit_to_all_tasks
from portal.submissions.late_checks import check_waiting
from tests.support.challenges import small_challenge
from tests.support.models import STANDING, TAKES_MODELS, adapter, model, scored_model
from tests.support.needs import need
from tests.support.portals import leaderboard
from tests.support.radiology import with_torch
from tests.support.repos import script, write_folder
from tests.support.servers import medvqa
from tests.support.sources import from_preset
from tests.support.web import Site


@pytest.fixture
def challenge(tmp_path, request):
    top = getattr(request, "param", STANDING + 'shared_models = ["maker/shared"]')
    return small_challenge(tmp_path / "challenge", top=top, task=TAKES_MODELS)


@pytest.fixture
def enter(portal, driver):
    def submit(name, user="ada", **options):
        return submit_repo(portal, driver.user(user), task=1, repo=name, **options)

    return submit


def refusal(enter, *arguments, **options):
    with pytest.raises(Failed) as raised:
        enter(*arguments, **options)
    return raised.value.failure


def test_anyone_enters_a_public_model_and_the_hub_says_what_it_is(portal, driver, hub):
    card = {"license": "other", "license_name": "gemma", "base_model": ["maker/text", "maker/eye"]}
    number = scored_model(
        driver, ada := driver.user("ada"), "maker/VLM", "yes", card=card, parameters=4_300_000_000
    )
    (row,) = leaderboard(portal).rows
    assert (row.team, row.entered_by, row.source, row.rank) == ("maker/VLM", "ada", "model", 1)
    assert vars(row.model) == {
        "parameters": 4_300_000_000,
        "licence": "gemma",
        "base_model": "maker/text, maker/eye",
        "access": "open",
        "training": "zero-shot",
    }
    assert row.commit == one_submission(portal, ada, number).commit == hub.repos["maker/vlm"].refs["main"]
    change_entry(portal, ada, number, Change(training="fine-tuned"))
    assert leaderboard(portal).rows[0].model.training == "fine-tuned"


@pytest.mark.parametrize("challenge", ["", STANDING + "models.from_anyone = false"], indirect=True)
def test_only_its_owner_enters_a_model_unless_the_organizers_allow_more(enter, hub):
    hub.push("maker/vlm", model())
    assert refusal(enter, "maker/vlm").reason == Reason.NOT_OWNER
    assert enter("maker/vlm", "maker").is_new_run


def test_a_stranger_learns_nothing_of_what_the_organizers_token_can_read(enter, hub):
    hub.push("rival/readable", model(), gated=True)
    hub.push("rival/unreadable", model(), gated=True, granted=False)
    names = "rival/readable", "rival/unreadable", "rival/none"
    assert len({refusal(enter, name).message.replace(name, "") for name in names}) == 1
    for name in names:
        hub.push("ada/lora", adapter(name))
        assert "does not exist, or is private or gated" in refusal(enter, "ada/lora").detail


def test_a_gated_model_that_the_organizers_share_can_be_entered_and_be_a_base(enter, driver, hub):
    base = hub.push("maker/shared", model(), gated=True, parameters=3_000_000_000)
    hub.push("ada/lora", adapter("maker/shared"))
    enter("ada/lora")
    assert enter("maker/shared", "bob").is_new_run
    of_adapter, of_base = driver.queue.lease("one").job, driver.queue.lease("other").job
    assert (of_adapter.shared_models, of_adapter.earlier.models) == (
        ("maker/shared",),
        {"maker/shared": base},
    )
    assert of_base.shared_models == ()


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            {"config.json": '{"architectures": ["LlamaForCausalLM"]}', "model.safetensors": ""},
            "takes no image",
        ),
        (model(architectures=["CLIPModel"]), "writes no answers"),
        (model(auto_map={"AutoConfig": "own.Config"}), "brings its own code"),
        ({"config.json": "{}", "model.gguf": ""}, "has no weights for transformers"),
        (model() | {"config.json": "[1"}, "is not a JSON object"),
        (adapter("/content/model"), "Name a model on the Hub"),
        ({"README.md": ""}, "has no config.json"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_is_stored(portal, driver, enter, hub, files, words):
    hub.push("maker/vlm", files)
    failure = refusal(enter, "maker/vlm")
    assert (failure.reason, words in failure.detail) == (Reason.MODEL_UNFIT, True), failure
    assert own_submissions(portal, driver.user("ada")) == []


@pytest.mark.parametrize(
    ("gpus_mb", "fits"),
    [([24_000], False), ([24_000, 81_000], True), ([0], False), ([0, None], True), ([], True)],
)
def test_a_model_that_no_runner_has_room_for_is_refused(driver, enter, hub, gpus_mb, fits):
    for number, memory in enumerate(gpus_mb):
        driver.queue.lease(f"runner-{number}", RunnerStatus(gpu_mb=memory))
    hub.gives_sizes = False
    hub.push("maker/vlm", model(), parameters=32_000_000_000)
    if fits:
        assert enter("maker/vlm").is_new_run
    else:
        assert "the runners have room for" in refusal(enter, "maker/vlm").detail


def test_the_same_commit_runs_once_and_does_not_bar_its_owners_script(portal, driver, enter, hub):
    hub.push("maker/vlm", model() | script())
    first = enter("maker/vlm").submission
    assert not enter("maker/vlm").is_new_run
    assert f"is submission {first}" in refusal(enter, "maker/vlm", "bob").detail
    own = enter("maker/vlm", "maker").submission
    assert one_submission(portal, driver.user("maker"), own).source == "repo"
    change_entry(portal, driver.user("ada"), first, Change(is_withdrawn=True))
    assert enter("maker/vlm", "bob").is_new_run


def test_a_script_under_a_wrong_name_does_not_enter_as_a_model_by_mistake(portal, driver, enter, hub):
    hub.push("ada/vlm", model() | {"code/submission_task1.py": ""})
    assert "move or rename it" in refusal(enter, "ada/vlm").detail
    reply = Site(portal).client("ada").post("/api/v1/submissions", json={"task": 1, "model": "ada/vlm"})
    assert one_submission(portal, driver.user("ada"), reply.json()["submission"]).source == "model"


def test_a_model_that_arrives_while_the_hub_is_down_is_checked_later(portal, driver, enter, hub, clock):
    commit = hub.push("maker/vlm", model())
    hub.outage = 503
    assert enter("maker/vlm").commit is None
    hub.outage = None
    clock.advance(minutes=5)
    check_waiting(portal)
    job = driver.queue.lease("runner").job
    assert (job.commit, job.takes) == (commit, "model")


def test_another_prompt_makes_another_submission_and_marks_the_earlier(start_driver, challenge):
    driver = start_driver(challenge)
    first = scored_model(driver, driver.user("ada"), "maker/vlm", "yes")
    portal = driver.restart(TAKES_MODELS, TAKES_MODELS + 'asking.system = "Be brief."')
    assert leaderboard(portal).rows[0].has_earlier_prompt
    assert submit_repo(portal, driver.user("ada"), task=1, repo="maker/vlm").submission != first
    assert json.loads(driver.queue.lease("runner").job.own_files["model.json"])["system"] == "Be brief."


def test_a_model_is_entered_in_every_task_that_takes_one(portal, driver, hub):
    hub.push("maker/vlm", model())
    assert submit_to_all_tasks(portal, driver.user("ada"), model="maker/vlm")[1].is_new_run
    assert isinstance(submit_to_all_tasks(portal, driver.user("ada"), model="maker/none")[1], Failed)
    portal.challenge.config.task(1).accepts.remove("model")
    with pytest.raises(InputError, match="takes no model, only a repo"):
        submit_repo(portal, driver.user("ada"), task=1, repo="maker/vlm", source="model")


@pytest.mark.parametrize("challenge", [STANDING + "models.own_code = true"], indirect=True)
def test_only_a_model_with_code_shares_the_caches_of_its_teams_scripts(driver, enter, hub):
    hub.push("ada/script", script())
    hub.push("maker/coded", model(auto_map={"AutoConfig": "own.Config"}) | {"own.py": ""})
    hub.push("maker/plain", model())
    jobs = []
    for name in ("ada/script", "maker/coded", "maker/plain"):
        enter(name)
        jobs.append(driver.queue.lease(name).job)
    assert jobs[0].team == jobs[1].team != jobs[2].team
    assert [job.takes for job in jobs] == ["all", "model and code", "model"]


def test_of_a_repo_only_one_copy_of_the_weights_is_fetched_and_no_code(portal, hub):
    others = (
        "pytorch_model.bin onnx/model.onnx consolidated.safetensors torch.py requirements.txt .python-version"
    )
    hub.push("maker/vlm", model() | dict.fromkeys([*others.split(), "merges.txt"], ""))
    fetched = only_model(portal.hub.describe("maker/vlm"), with_code=False)
    assert {file.path for file in fetched.files} == {"config.json", "merges.txt", "model.safetensors"}


def test_an_adapter_is_run_offline_over_its_pinned_base_and_none_of_its_files_is_run(
    start_driver, machine, challenge, hub, tmp_path
):
    need(has_vision(), "the vision extra is not installed")
    from peft import LoraConfig, get_peft_model

    from tests.support.tiny_vlms import saved_files, tiny

    pinned = hub.push("maker/base", saved_files(tmp_path / "base"))
    lora = get_peft_model(tiny("llava")[0], LoraConfig(r=1, target_modules=["o_proj"]))
    lora.peft_config["default"].base_model_name_or_path = "maker/base"
    lora.save_pretrained(tmp_path / "lora", save_embedding_layers=False)
    files = {path.name: path.read_bytes() for path in (tmp_path / "lora").iterdir()}
    hub.push("maker/lora", files | {"torch.py": "raise SystemExit('CANARY')", "requirements.txt": "nonesuch"})
    driver = start_driver(with_torch(challenge))
    ada = driver.user("ada")
    number = submit_repo(driver.portal, ada, task=1, repo="maker/lora").submission
    hub.push("maker/base", {"config.json": "It has been replaced since."})
    driver.run_next(machine)

    run = driver.latest_run(ada, number)
    assert run.state == "scored", run_log(driver.portal, ada, run.id)
    assert run.record.models == {"maker/base": pinned}
    assert leaderboard(driver.portal).rows[0].model.training == "fine-tuned"


@pytest.mark.slow
@pytest.mark.parametrize(("command", "rows"), [("challenge_evaluate", 11), ("validate", 2)])
def test_a_models_folder_is_scored_with_no_portal(sandboxed, challenge, tmp_path, command, rows):
    need(has_vision(), "the vision extra is not installed")
    from tests.support.tiny_vlms import saved_files

    folder = write_folder(tmp_path / "vlm", saved_files(tmp_path / "saved", "gemma3"))
    flags = ["--competition", with_torch(challenge).folder, "--task=1", "--model", folder, "--json"]
    done = medvqa(command, *flags)
    assert done.returncode == 0, done.stderr
    assert f"{rows}/{rows}" in done.stderr and "accuracy" in json.loads(done.stdout)["scores"]


def test_a_stranger_learns_no_more_from_a_check_that_waited_for_the_hub(portal, driver, enter, hub, clock):
    hub.push("rival/readable", model(), gated=True)
    hub.push("rival/unreadable", model(), gated=True, granted=False)
    hub.outage = 503
    numbers = {name: enter(name).submission for name in ("rival/readable", "rival/unreadable", "rival/none")}
    hub.outage = None
    clock.advance(minutes=5)
    check_waiting(portal)
    ada = driver.user("ada")
    (message,) = {
        driver.latest_run(ada, number).message.replace(name, "") for name, number in numbers.items()
    }
    assert "is not a public model" in message


def test_set_up_changes_a_task_to_a_kind_that_takes_no_models(start_driver, tmp_path):
    driver = start_driver(from_preset(tmp_path / "new"))
    portal = driver.portal
    facts = {
        "title": "T",
        "kind": "explained",
        "metrics": "accuracy",
        "rank_by": "accuracy",
        "accepts": "repo",
    }
    edit_task(portal, driver.user("chair"), TaskEdit(number=1, **facts))
    assert Config.read(portal.challenge.folder / "challenge.toml").task(1).accepts == ["repo"]
