"""The Python and the packages that every script of a challenge starts from."""

import sys
from datetime import date

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import BaseModel, ConfigDict

OWN_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class BaseEnvironment(BaseModel):
    model_config = ConfigDict(frozen=True)

    requirements: tuple[str, ...] = ()
    # Such as "3.11". Empty for that of whichever machine builds it.
    python: str = ""
    packages_as_of: date | None = None
    # By package. None until it is locked. The build of torch is left open, since it follows the GPU.
    versions: dict[str, str] | None = None

    @property
    def pins(self) -> list[str]:
        return [f"{name}=={version}" for name, version in (self.versions or {}).items()]

    @property
    def pinned_requirements(self) -> list[str]:
        """Each with its locked version, or else as it is written."""
        pins = dict(zip(self.versions or {}, self.pins, strict=True))
        return [pins.get(canonicalize_name(Requirement(line).name), line) for line in self.requirements]

    def fulfils(self, asked: "BaseEnvironment") -> bool:
        """Whether this lock was made for what the challenge file now asks."""
        return (
            sorted(self.requirements) == sorted(asked.requirements)
            and self.packages_as_of == asked.packages_as_of
            and asked.python in ("", self.python)
        )


def minor_version(python: str) -> str:
    """For "3.11.7", "3.11"."""
    return ".".join(python.split(".")[:2])
