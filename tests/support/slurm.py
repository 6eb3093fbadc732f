"""A real Slurm with one node and two fake GPUs, on loopback, in namespaces of its own."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.gpus import card, nvidia_smi, torch_wheel
from tests.support.needs import need
from tests.support.servers import free_port, until

CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller}
SlurmdPort={node}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=5
ReturnToService=2
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=100000 Gres=gpu:2 State=UNKNOWN
PartitionName=gpus Nodes=localhost State=UP Hidden=YES
"""


@contextmanager
def slurm_cluster():
    """Gives the environment of a machine that can submit to it."""
    need(os.geteuid() == 0, "the test's Slurm needs root")
    need(all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))), "Slurm is not installed")
    with ExitStack() as stack:
        # A socket's path must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        folder.chmod(0o755)
        for name in ("state", "spool", "bin"):
            (folder / name).mkdir()
        (folder / "slurm.conf").write_text(
            CONFIG.format(folder=folder, controller=free_port(), node=free_port())
        )
        (folder / "gres.conf").write_text("Name=gpu File=/dev/nvidia0\nName=gpu File=/dev/nvidia1\n")
        (folder / "key").write_bytes(secrets.token_bytes(64))
        (folder / "key").chmod(0o600)
        env = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": nvidia_smi(folder / "bin", card(0, 0), card(1, 1)),
            "UV_FIND_LINKS": torch_wheel(folder / "wheels"),
        }
        apart = "bwrap --dev-bind / / --dev /dev --unshare-uts --hostname localhost --die-with-parent"
        gpus = "--cap-add ALL --dev-bind /dev/null /dev/nvidia0 --dev-bind /dev/zero /dev/nvidia1"
        munge = [
            f"--{name}={folder}/{file}"
            for name, file in (
                ("socket", "munge.socket"),
                ("key-file", "key"),
                ("pid-file", "munge.pid"),
                ("seed-file", "seed"),
            )
        ]

        def start(*command):
            log = stack.enter_context((folder / "log").open("a"))
            process = stack.enter_context(
                subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)
            )
            stack.callback(process.terminate)
            return process

        def ask(*command):
            return subprocess.run(command, env=os.environ | env, capture_output=True, text=True).stdout

        start("munged", "--foreground", "--force", *munge)
        until((folder / "munge.socket").exists)
        daemons = [start(*apart.split(), *gpus.split(), daemon, "-D") for daemon in ("slurmctld", "slurmd")]

        def is_up():
            assert all(daemon.poll() is None for daemon in daemons), (folder / "log").read_text()
            return "idle" in ask("sinfo", "--all", "--noheader", "--format=%T").split()

        until(is_up)
        try:
            yield env, ask
        finally:
            ask("scancel", "--partition=gpus")
            until(lambda: not ask("squeue", "--all", "--noheader"))
