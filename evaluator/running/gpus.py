"""The machine's NVIDIA GPUs."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from evaluator.errors import InputError

# A desktop session holds a little memory; somebody's training run holds more.
_BUSY_FROM_SHARE = 0.1


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    node: Path
    busy: bool = False


def find_gpus(named: str | None = None) -> list[Gpu]:
    """Those named by number or id, or else by `CUDA_VISIBLE_DEVICES`; none without the driver's tool."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") if named is None else named
    if not shutil.which("nvidia-smi") or visible == "":
        return []
    try:
        report = subprocess.run(["nvidia-smi", "-q", "-x"], capture_output=True, check=True, timeout=60)
    except subprocess.SubprocessError as error:
        raise InputError(
            f"{error} Mend the NVIDIA driver, or set CUDA_VISIBLE_DEVICES to nothing to use the CPU."
        ) from None
    gpus = []
    for index, entry in enumerate(ElementTree.fromstring(report.stdout).findall("gpu")):
        uuid = entry.findtext("uuid", "")
        if visible is None or {str(index), uuid} & set(visible.split(",")):
            node = Path(f"/dev/nvidia{entry.findtext('minor_number')}")
            busy = _megabytes(entry, "used") > _BUSY_FROM_SHARE * _megabytes(entry, "total")
            gpus.append(Gpu(uuid, entry.findtext("product_name", ""), node, busy))
    return gpus


def _megabytes(entry: ElementTree.Element, field: str) -> int:
    amount = entry.findtext(f"fb_memory_usage/{field}", "").partition(" ")[0]
    return int(amount) if amount.isdecimal() else 0
