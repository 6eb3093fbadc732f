"""The machine's NVIDIA GPUs, and what CUDA needs of it."""

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

from evaluator.errors import InputError
from evaluator.running.environments.torch_builds import TorchBuild

# A desktop session holds a little memory; somebody's training run holds more.
_BUSY_FROM_SHARE = 0.1
# A CUDA context alone takes more.
_USED_FROM_MB = 100
_WATCH_SECONDS = 2
_DEVICES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")
_SYS = Path("/sys")
_FOLDERS = (
    "module/nvidia*",
    "bus/pci/devices",
    "bus/pci/drivers/nvidia",
    # The links in the two above lead here.
    "devices/pci*",
    "devices/system/node",
    "devices/system/memory",
)
_MIG_MINORS = Path("/proc/driver/nvidia-caps/mig-minors")
_SLICE = re.compile(r"MIG (\S+) +Device +(\d+): \(UUID: (\S+)\)")
_BEFORE_TURING = ("Kepler", "Maxwell", "Pascal", "Volta")


@dataclass(frozen=True)
class Gpu:
    """A whole card, or a MIG slice of one."""

    uuid: str
    name: str
    node: Path
    busy: bool = False
    used_mb: int = 0
    total_mb: int = 0
    # The devices that open a slice.
    capabilities: tuple[Path, ...] = ()
    torch_build: TorchBuild = field(default_factory=TorchBuild)


def find_gpus(named: str | None = None) -> list[Gpu]:
    """Those named by number or id, or else by `CUDA_VISIBLE_DEVICES`; none without the driver's tool."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") if named is None else named
    if not shutil.which("nvidia-smi") or visible == "":
        return []
    report, gpus = ElementTree.fromstring(_ask("-q", "-x")), []
    for index, entry in enumerate(report.findall("gpu")):
        architecture = entry.findtext("product_architecture", "")
        card = Gpu(
            entry.findtext("uuid", ""),
            entry.findtext("product_name", ""),
            Path(f"/dev/nvidia{entry.findtext('minor_number')}"),
            torch_build=TorchBuild(
                _backend(report.findtext("cuda_version", ""), architecture), architecture == "Blackwell"
            ),
        )
        is_sliced = entry.findtext("mig_mode/current_mig") == "Enabled"
        for gpu in _slices(card, entry) if is_sliced else [_measured(card, entry)]:
            if visible is None or {str(index), card.uuid, gpu.uuid} & set(visible.split(",")):
                gpus.append(gpu)
    return gpus


def cuda_devices(gpus: Sequence[Gpu]) -> list[Path]:
    own = [path for gpu in gpus for path in (gpu.node, *gpu.capabilities)]
    return list(dict.fromkeys([*filter(Path.exists, map(Path, _DEVICES)), *own])) if gpus else []


def cuda_folders() -> list[Path]:
    return [path for pattern in _FOLDERS for path in sorted(_SYS.glob(pattern))]


class GpuWatch:
    """How much memory is taken on these GPUs while a command runs."""

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self._before = {gpu.uuid: gpu.used_mb for gpu in gpus}
        self._over = threading.Event()
        # None until it has been looked at.
        self.was_used: bool | None = None
        self.most_mb = 0

    def __enter__(self) -> Self:
        if self._before:
            threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def _watch(self) -> None:
        while not self._over.wait(_WATCH_SECONDS):
            with suppress(InputError):
                if gpus := find_gpus(",".join(self._before)):
                    taken = [max(0, gpu.used_mb - self._before[gpu.uuid]) for gpu in gpus]
                    self.was_used = bool(self.was_used) or max(taken) >= _USED_FROM_MB
                    self.most_mb = max(self.most_mb, sum(taken)) if self.was_used else 0


def _backend(cuda: str, architecture: str) -> str:
    """The default build is for CUDA 13, which dropped older cards. A driver runs all of its major version."""
    major = cuda.partition(".")[0]
    if not major.isdecimal() or (int(major) >= 13 and architecture not in _BEFORE_TURING):
        return ""
    if int(major) < 12:
        return "cu118"
    return "cu128" if architecture == "Blackwell" else "cu126"


def _slices(card: Gpu, entry: ElementTree.Element) -> Iterator[Gpu]:
    """The report has their numbers, and only the short list their ids."""
    listed = _ask("-L").partition(card.uuid)[2].partition("\nGPU ")[0]
    known = {number: (profile, uuid) for profile, number, uuid in _SLICE.findall(listed)}
    minors = dict(line.split() for line in _MIG_MINORS.read_text().splitlines())
    for device in entry.findall("mig_devices/mig_device"):
        profile, uuid = known[device.findtext("index", "")]
        instance = f"gpu{card.node.name.removeprefix('nvidia')}/gi{device.findtext('gpu_instance_id')}"
        names = f"{instance}/access", f"{instance}/ci{device.findtext('compute_instance_id')}/access"
        opening = tuple(Path(f"/dev/nvidia-caps/nvidia-cap{minors[name]}") for name in names)
        yield _measured(
            replace(card, uuid=uuid, name=f"{card.name} MIG {profile}", capabilities=opening), device
        )


def _measured(gpu: Gpu, entry: ElementTree.Element) -> Gpu:
    amounts = (entry.findtext(f"fb_memory_usage/{part}", "").partition(" ")[0] for part in ("used", "total"))
    used, total = (int(amount) if amount.isdecimal() else 0 for amount in amounts)
    return replace(gpu, used_mb=used, total_mb=total, busy=used > _BUSY_FROM_SHARE * total)


def _ask(*flags: str) -> str:
    try:
        return subprocess.run(
            ["nvidia-smi", *flags], capture_output=True, text=True, check=True, timeout=60
        ).stdout
    except subprocess.SubprocessError as error:
        raise InputError(
            f"{error} Mend the NVIDIA driver, or set CUDA_VISIBLE_DEVICES to nothing to use the CPU."
        ) from None
