import logging
import os
import re
import socket
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from portal.cli.options import PortalUrl


def runner(
    portal: PortalUrl = "",
    gpus: Annotated[str | None, Option(help="Their numbers, such as 0,2; else all.")] = None,
    slots: Annotated[
        int | None, Option(min=1, help="Jobs at once without a GPU (1), or on Slurm (4).")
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
) -> None:
    """Run a portal's submissions on this machine, or on its Slurm cluster. MEDVQA_KEY is a runner's key."""
    if not slurm and (sbatch or offline_nodes):
        raise BadParameter("--sbatch and --offline_nodes need --slurm.")
    if not all(re.fullmatch(r"[\w-]+=.+", option) for option in sbatch or ()):
        raise BadParameter("--sbatch takes name=value.")
    from contextlib import ExitStack
    from dataclasses import replace
    from functools import partial

    from filelock import FileLock, Timeout
    from huggingface_hub import get_token

    from evaluator.errors import InputError
    from evaluator.hub import Hub
    from evaluator.paths import home
    from evaluator.running.budget import GB, Budget
    from evaluator.running.gpus import find_gpus
    from evaluator.running.places.machine import Machine
    from evaluator.running.places.slurm import Slurm
    from portal.client.api import Client
    from portal.runner.serving import run_runner

    for package in ("evaluator", "portal"):
        logging.getLogger(package).setLevel(logging.INFO)
    client, hidden = Client.require(portal), [media.resolve()] if media else []
    machine = Machine.examine(home() / "runner", Hub(token=get_token()), secret_folders=hidden)
    # Slurm keeps a job's environment where its administrators can read it.
    for secret in ("MEDVQA_KEY", "HF_TOKEN"):
        os.environ.pop(secret, None)
    named = gpus and ",".join(gpus.replace(",", " ").split())
    if named and len(find_gpus(named)) < len(set(named.split(","))):
        raise InputError(f"--gpus {gpus} names one that is not here. `nvidia-smi -L` lists them.")
    with ExitStack() as stack:
        if slurm:
            try:
                stack.enter_context(FileLock(machine.folder / "slurm.lock", timeout=0))
            except Timeout:
                raise InputError(
                    f"Another runner is using Slurm from {machine.folder}. Raise its --slots."
                ) from None
            options = dict(option.split("=", 1) for option in sbatch or ())
            cluster = Slurm(
                machine.folder, partition, job_gpus, job_cpus, job_minutes, options, not offline_nodes, hidden
            )
            cluster.clear()
            machine, named = replace(machine, cluster=cluster), ""
        run_runner(
            client,
            machine,
            name=re.sub(r"[^\w.-]", "-", name or socket.gethostname())[:80],
            media=media,
            gpus=partial(find_gpus, named),
            slots=slots or (4 if slurm else 1),
            budget=Budget(cache_gb * GB, min_free_gb * GB),
        )
