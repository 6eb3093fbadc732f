"""Which packages make up a build of torch, and which builds a GPU can run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

# They are released together, and each in several builds.
TORCH_PACKAGES = ("torch", "torchvision", "torchaudio")
# The end of a version such as 2.6.0+cu124.
BUILD_SUFFIX = re.compile(r"\+(cu\d+|cpu|rocm[\d.]+|xpu)\b")
_PART_OF_A_BUILD = re.compile(
    r"(pytorch-)?triton|cuda-(bindings|pathfinder|toolkit)|nvidia-(cublas|cuda-[a-z]+|cudnn|cufft|cufile"
    r"|curand|cusolver|cusparse|cusparselt|nccl|nvjitlink|nvshmem|nvtx)(-cu\d+)?"
)
# The first release that PyTorch's index has in each build.
_FIRST_RELEASE = {"cu118": Version("2.0"), "cu126": Version("2.6"), "cu128": Version("2.7")}
_RELEASES = [
    Version(f"{major}.{minor}.{patch}") for major in (1, 2, 3) for minor in range(40) for patch in range(3)
]


@dataclass(frozen=True)
class TorchBuild:
    """What a machine's GPU needs of torch."""

    # As uv names it. Empty for the package index's own build.
    backend: str = ""
    is_blackwell: bool = False

    @property
    def releases(self) -> SpecifierSet:
        """Those that have any build which the GPU runs."""
        if self.is_blackwell or self.backend == "cu128":
            return SpecifierSet(">=2.7")
        return SpecifierSet("<2.8" if self.backend == "cu118" else "")

    def can_run(self, wanted: SpecifierSet) -> bool:
        """A pin that names no release at all is left for the installer to report."""
        known = list(wanted.filter(_RELEASES))
        return not known or any(release in self.releases for release in known)

    def backend_for(self, wanted: SpecifierSet) -> str:
        """For a release from before the GPU's usual build, the package index's own build is old enough."""
        newest = max(wanted.filter(_RELEASES), default=None)
        first = _FIRST_RELEASE.get(self.backend)
        return "" if newest and first and newest < first else self.backend


def is_part_of_build(name: str) -> bool:
    """Whether torch itself decides on this package, and differently in each build."""
    return bool(_PART_OF_A_BUILD.fullmatch(canonicalize_name(name)))


def without_build(versions: Mapping[str, str]) -> dict[str, str]:
    """The versions that hold on any GPU."""
    has_torch = "torch" in versions
    return {
        canonicalize_name(name): BUILD_SUFFIX.sub("", version)
        for name, version in versions.items()
        if not (has_torch and is_part_of_build(name))
    }
