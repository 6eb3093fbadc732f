"""Proves that torch computes on a GPU inside the sandbox. Where it does not, scripts fall back on the CPU."""

import tempfile
import threading
from pathlib import Path

from evaluator.errors import Failed, Reason
from evaluator.limits import Limits
from evaluator.running.environments.installer import Torch
from evaluator.running.gpus import Gpu
from evaluator.running.log import Log
from evaluator.running.sandboxes.base import Sandbox
from evaluator.running.sandboxes.command import GUEST, Command

_SECONDS = 300
_FIX = (
    "Update the driver, or name a build that it can run in UV_TORCH_BACKEND. Also try `nvidia-modprobe -u -c "
    "0`, and check that libcuda.so.1 is under /usr and known to ldconfig."
)


def check_gpu(sandbox: Sandbox, state: Path, gpu: Gpu, torch: Torch, stop: threading.Event) -> str:
    """Returns the version of torch."""
    environment = torch.environment
    with tempfile.TemporaryDirectory(prefix="selftest-", dir=state) as name:
        Path(name).chmod(0o755)
        work, tmp = (sandbox.make_writable(Path(name, part)) for part in ("work", "tmp"))
        argv: list[str | Path] = [environment / "bin/python", "-I", GUEST / "cuda.py"]
        command = Command(
            argv,
            work,
            tmp,
            _SECONDS,
            Limits(),
            readable=[environment, *torch.python_folders],
            writable=[work],
            gpus=[gpu],
        )
        log = Log(8192)
        try:
            status = sandbox.run(command, log, stop).status
        except Failed as error:
            if error.failure.fault == "platform":
                raise
            status = 1
            log.say(str(error))
    if status:
        said = log.text().strip()
        cause = next((line for line in reversed(said.splitlines()) if "Error" in line), said[-300:])
        raise Failed(
            Reason.MACHINE_UNFIT, f"{gpu.name} ({gpu.node}) computes nothing in the sandbox: {cause} {_FIX}"
        )
    return log.text().strip().rpartition("\n")[2]
