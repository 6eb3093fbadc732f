"""What the commands that run a repo share: finding the challenge and the repo, and running it."""

import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from huggingface_hub import get_token

from evaluator.benchmarks import find_config
from evaluator.challenge.config import FILE_NAME, Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.inputs import plan_sample
from evaluator.errors import Failed, InputError, Reason
from evaluator.hub import Hub
from evaluator.items import Split
from evaluator.paths import home
from evaluator.pipeline import Evaluation, evaluate, rehearse
from evaluator.repos import parse_repo
from evaluator.running.job import Progress
from evaluator.running.machine import Machine
from evaluator.sharing import hub_owners
from portal.cli.full_install import full_install
from portal.cli.progress import LogPrinter
from portal.client.api import Client
from portal.client.tools import PortalTools


def find_challenge(competition: str) -> tuple[Challenge, dict[str, Path]]:
    """The challenge, and the repos that are bundled with it."""
    if competition == "demo":
        from evaluator.demo.build import build_demo

        demo = build_demo(home() / "demo")
        return demo.challenge, demo.repos
    if Path(competition, FILE_NAME).exists():
        return Challenge(Path(competition)), {}
    find_config(competition)
    folder = home() / "challenges" / competition
    if not folder.is_dir():
        raise InputError(
            f"The preset {competition} has no data. Name a challenge folder, or make the preset's with "
            f"`medvqa init {folder} --preset {competition}` and `medvqa import`."
        )
    return Challenge(folder), {}


def evaluate_repo(
    competition: str,
    number: int,
    repo: str,
    *,
    phase: str,
    revision: str,
    timeout: int | None,
    as_model: bool,
) -> Evaluation:
    challenge, bundled = find_challenge(competition)
    if as_model:
        challenge.config.task(number).require_models()
    try:
        repo_id, chosen, folders = find_repo(repo, revision)
    except Failed as error:
        return Evaluation(error.failure)
    hub = Hub(token=get_token(), folders=bundled | folders)
    machine = Machine.examine(home() / "runner", hub, secret_folders=[challenge.folder], trusted=bundled)
    return evaluate(
        challenge,
        _task(challenge, number, timeout),
        machine,
        repo_id,
        phase=phase,
        revision=chosen,
        report=_printer(),
        after_run=machine.page_cache.reset_in_background,
        as_model=as_model,
    )


def validate_repo(
    competition: str,
    client: Client | None,
    number: int,
    repo: str,
    *,
    revision: str,
    timeout: int | None,
    owner: str = "local",
    as_model: bool = False,
) -> Evaluation:
    """On the portal's sample if there is a client, and else on the competition's."""
    try:
        repo_id, chosen, folders = find_repo(repo, revision, owner)
    except Failed as error:
        return Evaluation(error.failure)
    with tempfile.TemporaryDirectory() as scratch:
        if client:
            offer = client.offer()
            print(f"Validating for task {number} of {offer.config.name}, at {client.url}.", file=sys.stderr)
            challenge = client.sample(offer.config, number, Path(scratch)).with_lock(offer.base)
            rows = offer.rows_a_run[number]
        else:
            challenge, bundled = find_challenge(competition)
            sizes = [
                len(test_set.items) for test_set in challenge.test_sets(number, challenge.config.final_phase)
            ]
            folders, rows = bundled | folders, challenge.config.task(number).rows_a_run(sizes)
        hub = Hub(token=get_token(), folders=folders)
        machine = Machine.examine(home() / "runner", hub, secret_folders=[challenge.folder])
        if machine.problem:
            # Only the caller's own code may run where there is no sandbox.
            if repo_id not in folders and repo_id.partition("/")[0].lower() not in hub_owners():
                raise InputError(
                    f"There is no sandbox here, and {repo_id} is not yours. If you trust its code, download "
                    "it and validate the folder."
                )
            machine = replace(machine, trusted=[repo_id])
            print(
                "There is no sandbox here, so the portal's limits on files and hosts are not tried.",
                file=sys.stderr,
            )
        task = _task(challenge, number, timeout)
        if as_model:
            task.require_models()
        if client and task.tools:
            positions = [int(key) for key, _ in plan_sample(challenge, task, machine.inputs).asked]
            machine = replace(machine, portals_tools=PortalTools(client, number, positions))
        result = rehearse(
            challenge,
            task,
            machine,
            repo_id,
            hidden_rows=rows,
            revision=chosen,
            report=_printer(),
            as_model=as_model,
        )
        if result.review:
            from portal.cli.mistakes import report_on_sample

            report_on_sample(challenge, number, result.review, result.scores[Split.SAMPLE].scores)
    if not result.lacking:
        return result
    unscored = (
        f"The output passed every check, but scoring the sample needs {result.lacking}, which this install "
        f"lacks. The portal's scores do not depend on that. For scores here too: {full_install()}"
    )
    return replace(result, warnings=(*result.warnings, unscored))


def portal_for(competition: str, portal: str) -> Client | None:
    """A folder or the demo needs no portal, unless one is named."""
    if not portal and (competition == "demo" or (competition and Path(competition, FILE_NAME).exists())):
        return None
    if competition and not portal and (home() / "challenges" / competition).is_dir():
        return None
    if competition:
        find_config(competition)
    return Client.require(portal)


def find_repo(repo: str, revision: str, owner: str = "local") -> tuple[str, str | None, dict[str, Path]]:
    folder = Path(repo).expanduser().resolve()
    if repo and folder.is_dir():
        repo_id = f"{owner}/" + (re.sub(r"[^A-Za-z0-9_]+", "-", folder.name).strip("-")[:90] or "repo")
        return repo_id, None, {repo_id: folder}
    if "/" not in repo:
        raise Failed(Reason.BAD_REPO, f"There is no folder {repo[:100]!r}, and it is not owner/name either.")
    return *parse_repo(repo, revision), {}


def _task(challenge: Challenge, number: int, timeout: int | None) -> Task:
    task = challenge.config.task(number)
    seconds = {"rehearsal_seconds": timeout, "run_seconds": timeout} if timeout else {}
    return task.model_copy(update={"limits": task.limits.model_copy(update=seconds)})


def _printer() -> Callable[[Progress], None]:
    log, hidden_log = LogPrinter(), LogPrinter()

    def report(progress: Progress) -> None:
        log(progress.log)
        hidden_log(progress.hidden_log)

    return report
