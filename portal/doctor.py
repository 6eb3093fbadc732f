"""What `medvqa doctor` checks. Each check returns what it found, or raises with the fix."""

import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import httpx2

from evaluator.benchmarks import format_of
from evaluator.challenge.folder import Challenge
from evaluator.errors import Failed, InputError, first_few
from evaluator.hub import API_SECONDS, Hub
from evaluator.items import Split
from evaluator.paths import home
from evaluator.pipeline import describe_needs
from evaluator.reading.model import model_folder
from evaluator.running import system_packages
from evaluator.running.budget import GB, Budget
from evaluator.running.gpus import find_gpus
from evaluator.running.job import Needs
from evaluator.running.machine import Machine
from evaluator.running.places.this_machine import try_gpu
from evaluator.running.sandboxes import cgroups
from evaluator.sample_tools import SampleTools
from evaluator.scoring.readiness import check_metrics
from evaluator.tokens import READS_GATED, require_narrow_token
from portal.backup.packs import read_contents
from portal.backup.state import STATE
from portal.client.api import Client
from portal.opening import storage_of
from portal.runner.serving import greet
from portal.settings import Settings

Check = Callable[[], str]


class Advice(InputError):
    """Some submissions will fail without the fix, but the machine can work."""


def machine_checks(machine: Machine, needs: Callable[[], Needs]) -> dict[str, Check]:
    def sandbox() -> str:
        if machine.problem:
            raise InputError(machine.problem)
        memory = "a cgroup limits" if cgroups.delegated() else "polling watches"
        return f"no canary was reached in {machine.sandbox.title}, and {memory} its memory"

    def cuda() -> str:
        gpus = find_gpus()
        if not gpus:
            return "no GPU, so jobs run on the CPU"
        return "; ".join(
            f"{try_gpu(machine, gpu, needs())} computes on {gpu.name} in the sandbox" for gpu in gpus
        )

    def room() -> str:
        if Budget().is_low(machine.folder):
            raise InputError(f"The disk of {machine.folder} is nearly full. Free some, or move MEDVQA_HOME.")
        return f"{shutil.disk_usage(machine.folder).free / GB:,.1f} GB are free in {machine.folder}"

    return {"sandbox": sandbox, "CUDA": cuda, "room": room, "system packages": _system_packages}


def _system_packages() -> str:
    missing = system_packages.lacking()
    if missing:
        raise Advice(
            f"Some teams' packages need {', '.join(missing)}. On Debian or Ubuntu: sudo apt-get install "
            f"{' '.join(dict.fromkeys(missing.values()))}"
        )
    return "it has a compiler, git, and the libraries that OpenCV needs, such as libGL"


def needs_of(folder: Path | None, client: Client | None) -> Needs:
    if client:
        return Needs.model_validate(client.get("/runner/hello")["needs"])
    return describe_needs(Challenge(folder)) if folder else Needs()


def runner_checks(client: Client, hub: Hub) -> dict[str, Check]:
    return {
        "portal": lambda: f"this key may run {greet(client, hub)['challenge']}",
        "portal's room": lambda: str(client.get("/runner/hello")["room"]),
        "token": lambda: _token(hub),
    }


def portal_checks(folder: Path, settings: Settings) -> dict[str, Check]:
    hub = Hub(token=settings.token, endpoint=settings.hf_endpoint)
    return {
        "data": lambda: _data(Challenge(folder), settings),
        "tools": lambda: _tools(Challenge(folder), hub),
        "reader": lambda: _reader(Challenge(folder)),
        "sign-in": lambda: _sign_in(settings),
        "token": lambda: _token(hub),
        "shared models": lambda: _shared_models(hub, Challenge(folder)),
        "storage": lambda: _storage(settings),
    }


def _data(challenge: Challenge, settings: Settings) -> str:
    challenge.require_a_ready_task()
    for task in challenge.ready_tasks:
        format_of(task)
        check_metrics(challenge, task)
        challenge.require_media(
            (
                name
                for split_id in challenge.stored(task.number)
                for item in challenge.imported(split_id)
                for name in (
                    item.files if settings.worker or split_id.split == Split.SAMPLE else item.reference_media
                )
            ),
            otherwise=", or set MEDVQA_WORKER=false if the runners have the media",
        )
    found = (
        challenge.lacks(task.number)
        or f"Task {task.number} has {_hidden_rows(challenge, task.number):,} hidden rows."
        for task in challenge.config.tasks
    )
    return " ".join(found)


def _tools(challenge: Challenge, hub: Hub) -> str:
    tasks = [task for task in challenge.ready_tasks if task.tools and task.runs_jobs]
    if not tasks:
        return "no open task has any"
    machine = Machine.examine(home() / "runner", hub, secret_folders=[challenge.folder])
    names: list[str] = []
    warnings: list[str] = []
    for task in tasks:
        with closing(SampleTools(challenge, task, machine)) as tools:
            warnings += tools.try_out()
        names += [schema["function"]["name"] for schema in tools.schemas]
    if warnings:
        raise Advice(" ".join(warnings))
    return f"{', '.join(dict.fromkeys(names))}: each answers on the sample"


def _reader(challenge: Challenge) -> str:
    if not any(task.scores_readings for task in challenge.config.tasks):
        return "no task needs it"
    try:
        return f"its model is in {model_folder()}"
    except Failed as error:
        raise InputError(error.failure.message) from None


def _hidden_rows(challenge: Challenge, task: int) -> int:
    return sum(len(test_set.items) for test_set in challenge.test_sets(task))


def _sign_in(settings: Settings) -> str:
    callback = f"{settings.url or 'https://YOUR-HOST'}/auth/callback"
    if not (settings.oauth_client_id and settings.oauth_client_secret):
        raise InputError(
            f"Make an OAuth app in your Hub settings, with the redirect URL {callback}, and set "
            "OAUTH_CLIENT_ID and OAUTH_CLIENT_SECRET."
        )
    if not settings.organizers:
        raise InputError("Nobody would get the Admin tab. Set MEDVQA_ORGANIZERS to your Hub user name.")
    try:
        url = f"{settings.openid_provider_url.rstrip('/')}/.well-known/openid-configuration"
        httpx2.get(url, timeout=API_SECONDS).raise_for_status()
    except httpx2.HTTPError:
        raise InputError(f"{url} does not answer. Check OPENID_PROVIDER_URL and the firewall.") from None
    return f"the provider answers, and its app must redirect to {callback}"


def _token(hub: Hub) -> str:
    if not hub.token:
        raise InputError(
            "Gated repos cannot be read. Set HF_TOKEN to a token of the challenge's Hub account."
        )
    return f"participants grant access to {require_narrow_token(hub, 'HF_TOKEN', READS_GATED)}"


def _shared_models(hub: Hub, challenge: Challenge) -> str:
    for model in challenge.config.shared_models:
        try:
            hub.describe(model)
        except Failed:
            raise Advice(
                f"It cannot read the shared model {model}, so scripts that load it will fail. Accept its "
                f"terms as {hub.account}."
            ) from None
    return ", ".join(challenge.config.shared_models) or "none are listed"


def _storage(settings: Settings) -> str:
    storage = storage_of(settings)
    if not storage:
        if settings.space_host:
            raise InputError("A Space forgets its disk. Set MEDVQA_STORAGE, or use `medvqa deploy`.")
        return "the data folder alone; set MEDVQA_STORAGE, or run `medvqa backup`, for a second copy"
    head = storage.head()
    contents = read_contents(storage, head, STATE)
    storage.require_writable()
    if contents and (
        lost := {pack.name for pack in (*contents.files, *contents.databases[-1:])} - head.names
    ):
        raise InputError(f"{storage.location} has lost {first_few(sorted(lost))}. Restore a backup.")
    if settings.storage_repo:
        hub = Hub(token=settings.token_for_storage, endpoint=settings.hf_endpoint)
        require_narrow_token(hub, "MEDVQA_STORAGE_TOKEN", f"write to the data set {settings.storage_repo}")
    held = f"{sum(pack.size for pack in contents.files) / GB:,.1f} GB of runs" if contents else "no copy yet"
    return f"{storage.location} can be written, and holds {held}"
