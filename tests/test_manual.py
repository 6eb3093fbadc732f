"""Every command in the manual's `sh` blocks is run here, or by a named test, or has a reason why not."""

import gc
import json
import os
import re
import shlex
import subprocess
from contextlib import ExitStack, chdir
from pathlib import Path

import openpyxl
import pytest
import tomlkit
import typer
from typer.testing import CliRunner

from evaluator.reading.model import COMMIT
from portal.cli import app
from tests.support.hosting import HostingHub
from tests.support.hub import TOKEN, user_token
from tests.support.images import noise
from tests.support.repos import script, write_folder
from tests.support.servers import MEDVQA, Runner, Served, free_port, last_run, runner_key, submit, until
from tests.support.sources import stand_in

ROOT = Path(__file__).resolve().parents[1]
COMMANDS = {
    page.name: [
        " ".join(words)
        for block in re.findall(r"(?ms)^ *```sh\n(.*?)^ *```", page.read_text())
        for line in block.splitlines()
        if (words := shlex.split(line, comments=True, posix=False))
    ]
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))
}
GUIDE = "portal/cli/test_participants.py::test_the_guide_leads_to_a_score_in_five_commands_or_fewer"
STANDING = "portal/leaderboard/test_standing.py::test_the_manual_leads_from_a_published_test_set_to_a_board"
TRACKS = (
    "portal/leaderboard/test_tracks.py::"
    "test_one_import_leads_to_a_board_of_six_tracks_that_the_oracles_agent_leads"
)
RUN_ELSEWHERE = {
    "medvqa init tumours --preset deeptumorvqa": TRACKS,
    "medvqa import tumours --source DeepTumorVQA_2.0 --cut sample=2,public=49,private=49": TRACKS,
    "pip install PORTAL/api/v1/medvqa-client.zip": GUIDE,
    "medvqa login --portal PORTAL": GUIDE,
    "medvqa new my-model --task 1": GUIDE,
    "medvqa validate_and_submit --task 1 --repo_id my-model --wait": GUIDE,
    "medvqa serve polyps --rehearsal": "portal/setting_up/test_in_browser.py::"
    "test_an_empty_folder_and_a_spreadsheet_become_a_released_ranking_and_its_archive",
    "medvqa deploy polyps --space owner/name --dry-run": "portal/test_space.py::"
    "test_deploy_changes_nothing_in_a_dry_run_and_never_uses_a_public_data_set",
    "medvqa deploy polyps --space owner/name": "portal/test_space.py::"
    "test_a_space_that_is_killed_and_wiped_forgets_nothing",
    "medvqa doctor polyps": "portal/cli/test_commands.py::"
    "test_doctor_gives_the_fix_for_each_part_of_a_portal",
    "medvqa runner --portal PORTAL --slurm --partition gpu --sbatch account=lab": "portal/runner/"
    "test_slurm.py::test_slurm_scores_on_two_gpus_and_survives_a_cancel_a_preemption_and_a_restart",
    "medvqa runner --portal PORTAL --hosted l4x1 --budget_usd 200": "portal/runner/test_hosted.py::"
    "test_a_hosted_runner_keeps_the_promises_and_leaves_no_machine_after_a_crash",
    "medvqa validate --competition demo --task 1 --model Salesforce/blip-vqa-base": "portal/"
    "submissions/test_models.py::test_a_models_folder_is_scored_with_no_portal",
    "medvqa eval --endpoint http://127.0.0.1:8000/v1 --model NAME --json_path closed.json --data_root images "
    "--out_dir outputs": "evaluator/inference/test_endpoint.py::"
    "test_eval_shows_the_cost_keeps_to_the_budget_and_resumes",
    "medvqa init neuro --preset mm-neuroonco": STANDING,
    "medvqa import neuro --task 1 --source closed.json --data_root images --split public": STANDING,
    "medvqa serve neuro --rehearsal": STANDING,
    "medvqa eval --model HuggingFaceTB/SmolVLM-256M-Instruct --json_path closed.json --data_root images "
    "--out_dir outputs": "evaluator/inference/test_eval.py::"
    "test_smolvlm_killed_in_mid_line_and_resumed_gives_the_summary_of_an_unbroken_run",
}
NOT_RUN = {
    "make test": "It is what runs this test.",
    "make setup": "`make test` has just run it.",
    "make lint": "CI runs it before the tests.",
    "make run": "It is `make setup` and then `medvqa demo`, which test_installs.py runs.",
    ". .venv/bin/activate": "It only puts on the path the programs that are run here.",
    "sudo apt-get install bubblewrap": "It changes the machine.",
    "pip uninstall -y medvqa": "It would change the tests' own environment.",
    "pip install submitit": "`make test` has just installed it.",
    "hf download google/flan-t5-base model.safetensors tokenizer.json --revision "
    f"{COMMIT} --local-dir reader": "`make test` has downloaded that gigabyte once, to the Hub's cache.",
}
# In the order of a challenge's life, since later pages use what earlier ones made.
BEFORE_THE_LAUNCH = ("organizers.md", "presets.md", "images.md", "image-use.md", "commands.md")
FOR_HOSTS = ("deployment.md", "runners.md")
FOR_PARTICIPANTS = ("participants.md", "scripts.md")
AFTERWARDS = ("running.md", "ranking.md")
ROWS = 100


def to_run(page):
    return [line for line in COMMANDS[page] if line not in RUN_ELSEWHERE | NOT_RUN]


def test_no_command_is_left_out_and_no_excuse_is_stale():
    played = {*BEFORE_THE_LAUNCH, *FOR_HOSTS, *FOR_PARTICIPANTS, *AFTERWARDS}
    assert {page: to_run(page) for page in COMMANDS.keys() - played if to_run(page)} == {}
    assert {*RUN_ELSEWHERE, *NOT_RUN} - {line for lines in COMMANDS.values() for line in lines} == set()


def test_a_command_that_is_not_run_here_names_what_exists():
    for test in RUN_ELSEWHERE.values():
        file, name = test.split("::")
        assert f"def {name}(" in (ROOT / "tests" / file).read_text()
    commands = typer.main.get_command(app).commands
    for program, name, *arguments in map(shlex.split, RUN_ELSEWHERE | NOT_RUN):
        if program == "make":
            assert f"\n{name}:" in (ROOT / "Makefile").read_text()
        elif program == "medvqa":
            # Raises for an unknown or missing flag, and for a value of the wrong type.
            commands[name].make_context(name, arguments, **app.info.context_settings)


def write_files(folder):
    """What the manual's reader is said to have."""
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["id", "image", "question", "answer"])
    for number in range(ROWS):
        stand_in(folder / f"images/synpic{number}.png")
        sheet.append([f"q{number}", f"synpic{number}.png", "Is there a polyp?", "yes"])
    book.save(folder / "questions.xlsx")
    for number in range(4):
        noise(number).save(folder / f"real{number}.png")
    questions = [{"question": "What is it?", "question_id": f"synpic{number}"} for number in range(ROWS)]
    answers = "id,answer\n" + "".join(f"q{number},no\n" for number in range(ROWS))
    files = {
        "answers.txt": "".join(f"synpic{number}|cyst\n" for number in range(ROWS)),
        "questions.json": json.dumps({"questions": questions}),
        "imagen-test": json.dumps({"id": {"Any polyp?": ["Draw one", "Paint one"]}}),
        "real_mapping": json.dumps({1: ["real0", "real1"]}),
        "two-prompts.csv": "prompt\nA polyp\nAn ulcer\n",
        "training.csv": "image\nsynpic0\n",
        "run.csv": answers,
    }
    write_folder(folder, files)


def edit_task(folder, number, **changes):
    config = tomlkit.parse((path := folder / "challenge.toml").read_text())
    config["tasks"][number - 1].update(changes)
    path.write_text(tomlkit.dumps(config))


class Reader:
    """Types a page's commands into a new terminal, with stand-ins for its placeholders."""

    def __init__(self, folder, hub, stack):
        self.folder, self.hub, self.stack, self.port = folder, hub, stack, free_port()
        self.url, self.portal, self.printed = f"http://127.0.0.1:{self.port}", None, {}

    def follow(self, pages, user, **more):
        for page in pages:
            home = self.folder / user
            env = {"HF_ENDPOINT": self.hub.url, "OPENID_PROVIDER_URL": self.hub.url} | more
            env |= {"HF_HOME": str(home), "HF_TOKEN_PATH": str(home / "token")}
            env |= {"HF_HUB_DISABLE_UPDATE_CHECK": "1"}
            for line in to_run(page):
                self.type(line, user, env)

    def type(self, line, user, env):
        words = {"PORTAL": self.url, "owner/name": f"{user}/vqa", "l4x1": "cpu-upgrade"}
        command = [words.get(word, word) for word in shlex.split(line)]
        match command:
            case ["export", *pairs]:
                env |= {name: self.value_of(name) for name, _ in (pair.split("=") for pair in pairs)}
            case ["hf", "auth", "login"]:
                # In place of the question that it asks in a terminal.
                self.run(line, [MEDVQA.with_name("hf"), *command[1:], "--token", user_token(user)], env)
            case ["pip", "install", address] if address.startswith("PORTAL/"):
                # Its dependencies are those of this environment, which test_installs.py installs afresh.
                pip = [MEDVQA.with_name("uv"), "pip", "install", "--python", MEDVQA.with_name("python")]
                self.run(line, [*pip, "--no-deps", "--target=site", address.replace("PORTAL", self.url)], env)
            case ["medvqa", "serve", *_]:
                served = Served(command[1:], self.folder / "log", env=env, cwd=self.folder, port=self.port)
                self.portal = self.stack.enter_context(served)
            case ["medvqa", "runner", *_]:
                served = Served(command[1:], self.folder / "runner", env=env, cwd=self.folder, port=None)
                served.ANNOUNCEMENT = Runner.ANNOUNCEMENT
                self.stack.enter_context(served)
            case ["medvqa", "deploy" | "doctor", *_]:
                # The Hub's client reads its address once, when it is imported.
                self.run(line, [MEDVQA, *command[1:]], env)
            case ["medvqa", *arguments]:
                self.call(line, arguments, env)
            case _:
                pytest.fail(f"Nothing runs `{line}`. Add it to Reader.type, RUN_ELSEWHERE or NOT_RUN.")
        if line.startswith("medvqa init polyps"):
            edit_task(self.folder / "polyps", 1, accepts=["repo", "file"])
        if line.startswith("medvqa init gi"):
            # The preset's encoder would be downloaded from the real Hub.
            edit_task(self.folder / "gi", 2, encoder="", metrics=["ssim"], rank_by="ssim", direction="higher")

    def value_of(self, name):
        if name == "MEDVQA_KEY":
            return runner_key(self.portal.client("chair"))
        own = {"MEDVQA_CHALLENGE_TOKEN": TOKEN, "MEDVQA_HOSTED_TOKEN": self.hub.payer}
        own |= {"MEDVQA_ORGANIZERS": "chair", "MEDVQA_PUBLIC_URL": self.url}
        return (self.hub.environment | own)[name]

    def run(self, line, command, env):
        done = subprocess.run(
            command, env=os.environ | env, cwd=self.folder, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        self.printed[line] = done.stdout

    def call(self, line, arguments, env):
        """In this process, which spares each command two seconds of imports."""
        try:
            with chdir(self.folder):
                done = CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)
        finally:
            # `medvqa score` turns it off.
            gc.enable()
        assert done.exit_code == 0, f"{line}\n{done.output}"
        self.printed[line] = done.stdout

    def output_of(self, start):
        return "".join(text for line, text in self.printed.items() if line.startswith(start))

    def key_of(self, user, **body):
        return self.portal.client(user).post("/api/v1/keys", json=body).raise_for_status().json()["key"]


def test_the_manuals_commands_lead_from_a_spreadsheet_to_the_papers_tables(sandboxed, tmp_path):
    write_files(tmp_path)
    with HostingHub(tmp_path / "machines") as hub, ExitStack() as stack:
        reader = Reader(tmp_path, hub, stack)
        reader.follow(BEFORE_THE_LAUNCH, "chair")
        assert "accuracy" in reader.output_of("medvqa score")
        assert (tmp_path / "vqa-med/data/task1/private.parquet").exists()
        assert (tmp_path / "gi/data/task2/train.parquet").exists()

        storage_token = hub.scoped_token("chair", "datasets/chair/vqa-data")
        reader.follow(FOR_HOSTS, "chair", MEDVQA_STORAGE_TOKEN=storage_token, MEDVQA_WORKER="false")
        assert hub.repos["spaces/chair/vqa"].environment["MEDVQA_HOSTED"] == "cpu-upgrade"
        assert (tmp_path / "restored/challenge.toml").exists()

        # In place of the guide's commands, which another test runs.
        hub.push("ada/my-model", script(), gated=True)
        number = submit(ada := reader.portal.client("ada"), "ada/my-model")
        until(lambda: last_run(ada, number)["state"] in ("scored", "failed"))
        reader.follow(FOR_PARTICIPANTS, "ada", MEDVQA_PORTAL=reader.url, MEDVQA_KEY=reader.key_of("ada"))
        assert "scored: accuracy 1.0000" in reader.output_of("medvqa status")
        assert "--- rehearse ---" in reader.output_of("medvqa logs")
        assert "scored: accuracy 0.0000" in reader.output_of("medvqa submit")

        reader.follow(AFTERWARDS, "chair", MEDVQA_KEY=reader.key_of("chair", role="organizer"))
        for written in ("site/index.html", "export/cases.csv", "report/tables.tex"):
            assert (tmp_path / written).exists()
        assert "ada" in reader.output_of("medvqa rank")
