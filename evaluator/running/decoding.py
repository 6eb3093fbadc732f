"""Decodes a script's images in the sandbox, since a crafted one can take over the decoder."""

import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from evaluator.errors import Failed
from evaluator.kinds.faults import Fault
from evaluator.kinds.untrusted import PACKAGE, Decoder
from evaluator.limits import Limits
from evaluator.running.log import Log
from evaluator.running.sandboxes.base import Sandbox
from evaluator.running.sandboxes.command import PYTHON, Command

_SECONDS = 4 * 3600


class SandboxedDecoder(Decoder):
    def __init__(self, folder: Path, sandbox: Sandbox, stop: threading.Event) -> None:
        super().__init__(folder)
        self._sandbox, self._stop = sandbox, stop

    def _run(self, arguments: Sequence[str], images: Path, out: Path, limits: Limits) -> tuple[int, str]:
        tmp, log = self._sandbox.make_writable(out.with_name("tmp")), Log(8192)
        packages = [
            Path(folder) for folder in sys.path if folder.endswith("-packages") and Path(folder).is_dir()
        ]
        command = Command(
            argv=[PYTHON, *arguments],
            cwd=self._sandbox.make_writable(out),
            tmp=tmp,
            seconds=_SECONDS,
            limits=Limits(disk_mb=limits.output_mb + 1024),
            env={"PYTHONPATH": ":".join(map(str, [PACKAGE.parent, *packages])), "OPENBLAS_NUM_THREADS": "1"},
            readable=[*packages, PACKAGE, images],
            writable=[out],
        )
        try:
            return self._sandbox.run(command, log, self._stop).status, log.text()
        except Failed as error:
            if error.failure.fault == "platform":
                raise
            raise Fault.IMAGE_DAMAGED.failed("The images could not be decoded within the limits.") from None
