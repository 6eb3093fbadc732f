import logging
import os
import re
import socket
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from portal.cli.options import BudgetUsd, Hosted, PortalUrl


def runner(
    portal: PortalUrl = "",
    gpus: Annotated[str | None, Option(help="Their numbers, such as 0,2; else all.")] = None,
    slots: Annotated[
        int | None, Option(min=1, help="Jobs at once without a GPU (1), hosted (2), or on Slurm (4).")
    ] = None,
    media: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A copy of data/for-runners.")
    ] = None,
    name: Annotated[str, Option(help="As the Admin tab shows it; else the host's name.")] = "",
    cache_gb: Annotated[float, Option("--cache_gb", min=0, help="The caches' budget.")] = 500,
    min_free_gb: Annotated[float, Option("--min_free_gb", min=0, help="With less, no job is taken.")] = 10,
    slurm: Annotated[bool, Option("--slurm", help="Run scripts as Slurm jobs.")] = False,
    partition: Annotated[str | None, Option(envvar="MEDVQA_SLURM_PARTITION")] = None,
    job_gpus: Annotated[int, Option("--job_gpus", min=0, envvar="MEDVQA_SLURM_GPUS")] = 1,
    job_cpus: Annotated[int, Option("--job_cpus", min=1, envvar="MEDVQA_SLURM_CPUS")] = 4,
    job_minutes: Annotated[int | None, Option("--job_minutes", min=2, envvar="MEDVQA_SLURM_MINUTES")] = None,
    sbatch: Annotated[list[str] | None, Option(help="A further option, such as account=lab.")] = None,
    offline_nodes: Annotated[bool, Option("--offline_nodes", help="Rehearse here, not on a node.")] = False,
    hosted: Hosted = "",
    budget_usd: BudgetUsd = None,
) -> None:
    """Run a portal's submissions here, on Slurm, or on rented machines. MEDVQA_KEY is a runner's key."""
    if hosted and (slurm or gpus):
        raise BadParameter("--hosted goes with neither --slurm nor --gpus.")
    if not slurm and (sbatch or offline_nodes):
        raise BadParameter("--sbatch and --offline_nodes need --slurm.")
    if not all(re.fullmatch(r"[\w-]+=.+", option) for option in sbatch or ()):
        raise BadParameter("--sbatch takes name=value.")
    from functools import partial

    from filelock import FileLock, Timeout
    from huggingface_hub import get_token

    from evaluator.errors import InputError
    from evaluator.hub import Hub
    from evaluator.paths import home
    from evaluator.running.budget import GB, Budget
    from evaluator.running.gpus import find_gpus
    from evaluator.running.machine import Machine
    from evaluator.running.places.slurm import OnSlurm, Slurm
    from evaluator.running.places.this_machine import ThisMachine
    from evaluator.running.sandboxes.base import private_folder
    from portal.client.api import Client
    from portal.hosting import check_hosting, hosted_place
    from portal.runner.serving import run_runner, tell_costs
    from portal.settings import Settings

    for package in ("evaluator", "portal"):
        logging.getLogger(package).setLevel(logging.INFO)
    client, hidden = Client.require(portal), [media.resolve()] if media else []
    name, given = re.sub(r"[^\w.-]", "-", name or socket.gethostname())[:80], os.environ.get("HF_TOKEN")
    hub, folder = Hub(token=get_token()), private_folder(home() / "runner")
    # A token from `hf auth login` is read again and again, so that it can be replaced while jobs run.
    serve = partial(
        run_runner,
        client,
        hub,
        folder,
        name=name,
        media=media,
        newest_token=lambda: None if given else get_token(),
    )
    if hosted:
        settings = Settings.from_environment().with_hosting(hosted, budget_usd, slots)
        logging.getLogger(__name__).info("%s.", check_hosting(settings))
        account = partial(tell_costs, client)
        serve(partial(hosted_place, settings, hub, folder, portal=client.url, runner=name, add_costs=account))
        return
    machine = Machine.examine(folder, hub, secret_folders=hidden)
    if machine.problem:
        raise InputError(machine.problem)
    # Slurm keeps a job's environment where its administrators can read it.
    for secret in ("MEDVQA_KEY", "HF_TOKEN", "MEDVQA_HOSTED_TOKEN"):
        os.environ.pop(secret, None)
    named = gpus and ",".join(gpus.replace(",", " ").split())
    if named and len(find_gpus(named)) < len(set(named.split(","))):
        raise InputError(f"--gpus {gpus} names one that is not here. `nvidia-smi -L` lists them.")
    budget = Budget(cache_gb * GB, min_free_gb * GB)
    if not slurm:
        serve(partial(ThisMachine, machine, gpus=partial(find_gpus, named), slots=slots or 1, budget=budget))
        return
    try:
        only_runner = FileLock(machine.folder / "slurm.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another runner is using Slurm from {machine.folder}. Raise its --slots.") from None
    with only_runner:
        cluster = Slurm(
            machine.folder,
            partition=partition,
            gpus=job_gpus,
            cpus=job_cpus,
            minutes=job_minutes,
            options=dict(option.split("=", 1) for option in sbatch or ()),
            is_online=not offline_nodes,
            secret_folders=hidden,
        )
        cluster.clear()
        serve(lambda needs: OnSlurm(machine, cluster, slots=slots or 4, budget=budget))
