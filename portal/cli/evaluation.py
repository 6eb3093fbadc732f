"""What the commands that run a repo share: finding the challenge and the repo, and printing the result."""

import json
import re
import sys
from pathlib import Path

import typer
from huggingface_hub import get_token

from evaluator.benchmarks import find_config
from evaluator.challenge.config import FILE_NAME
from evaluator.challenge.folder import Challenge
from evaluator.demo.build import build_demo
from evaluator.errors import Failed, InputError
from evaluator.hub import Hub, parse_repo
from evaluator.items import Split
from evaluator.paths import home
from evaluator.pipeline import Evaluation, evaluate
from evaluator.running.job import Progress
from evaluator.running.machine import Machine
from portal.cli.score_tables import print_scores


def find_challenge(competition: str) -> tuple[Challenge, dict[str, Path]]:
    """The challenge, and the repos that are bundled with it."""
    if competition == "demo":
        demo = build_demo(home() / "demo")
        return demo.challenge, demo.repos
    if Path(competition, FILE_NAME).exists():
        return Challenge(Path(competition)), {}
    find_config(competition)
    if not (folder := home() / "challenges" / competition).is_dir():
        raise InputError(
            f"The preset {competition} has no data. Name a challenge folder, or make the preset's with "
            f"`medvqa init {folder} --preset {competition}` and `medvqa import`."
        )
    return Challenge(folder), {}


def evaluate_and_print(
    competition: str, number: int, repo: str, *, revision: str, timeout: int | None, as_json: bool
) -> None:
    challenge, bundled = find_challenge(competition)
    task = challenge.config.task(number)
    if timeout:
        limits = task.limits.model_copy(update={"rehearsal_seconds": timeout, "run_seconds": timeout})
        task = task.model_copy(update={"limits": limits})
    try:
        repo_id, chosen, folders = _find_repo(repo, revision)
    except Failed as error:
        result = Evaluation(error.failure)
    else:
        hub = Hub(token=get_token(), folders=bundled | folders)
        machine = Machine.examine(home() / "runner", hub, secret_folders=[challenge.folder], trusted=bundled)
        result = evaluate(challenge, task, machine, repo_id, revision=chosen, report=_LogPrinter())
    _print(result, as_json=as_json)
    if result.failure:
        print(f"Failed ({result.failure.reason}). {result.failure.message}", file=sys.stderr)
        raise typer.Exit(1)


def _find_repo(repo: str, revision: str) -> tuple[str, str | None, dict[str, Path]]:
    folder = Path(repo).expanduser().resolve()
    if repo and folder.is_dir():
        repo_id = "local/" + (re.sub(r"[^A-Za-z0-9]+", "-", folder.name).strip("-")[:90] or "repo")
        return repo_id, None, {repo_id: folder}
    return *parse_repo(repo, revision), {}


class _LogPrinter:
    """Prints the whole lines that a log has gained."""

    def __init__(self) -> None:
        self._printed = ["", ""]

    def __call__(self, progress: Progress) -> None:
        for which, log in enumerate((progress.log, progress.hidden_log)):
            whole, printed = log[: log.rfind("\n") + 1], self._printed[which]
            if whole.startswith(printed):
                sys.stderr.write(whole[len(printed) :])
            else:
                # The log is past its limit and has lost its middle: go on after the last text printed.
                sys.stderr.write(whole.rpartition(printed[-200:])[2])
            self._printed[which] = whole


def _print(result: Evaluation, *, as_json: bool) -> None:
    scores = {split: result.scores[split].scores if split in result.scores else {} for split in Split}
    if as_json:
        report = {
            "status": "failed" if result.failure else "scored",
            "reason": result.failure and result.failure.reason,
            "message": result.failure and result.failure.message,
            "scores": scores[Split.PUBLIC],
            "private_scores": scores[Split.PRIVATE],
            "commit": result.commit,
            "warnings": result.warnings,
            **result.record.model_dump(mode="json"),
        }
        print(json.dumps(report))
        return
    for split in result.scores:
        print_scores(split, result.scores[split], by_group=False)
