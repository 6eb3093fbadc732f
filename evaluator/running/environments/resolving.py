"""Which versions some requirements come to, now or as of an earlier time."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time

from evaluator.base_environment import OWN_PYTHON, BaseEnvironment
from evaluator.errors import Failed
from evaluator.running.environments.requirements import Requirements
from evaluator.running.environments.torch_builds import TORCH_PACKAGES, without_build
from evaluator.running.environments.uv import Uv
from evaluator.running.log import Log
from evaluator.running.sandboxes.command import PYTHON


def resolve_base(
    uv: Uv, asked: BaseEnvironment, *, preferred: Mapping[str, str] = {}, may_build: bool = True
) -> BaseEnvironment:
    """Returns it locked."""
    python = asked.python or OWN_PYTHON
    as_of = datetime.combine(asked.packages_as_of, time(23, 59, 59), UTC) if asked.packages_as_of else None
    wanted = Requirements(lines=list(asked.requirements), options=[] if may_build else ["--no-build"])
    versions = resolve(uv, wanted, python, as_of, preferred) if wanted.lines else {}
    return asked.model_copy(update={"python": python, "versions": versions})


def resolve(
    uv: Uv, wanted: Requirements, python: str, as_of: datetime | None, preferred: Mapping[str, str]
) -> dict[str, str]:
    """The time does not hold torch back, since a new GPU needs a new build."""
    flags = [f"--python={PYTHON}", f"--python-version={python}"]
    if sys.platform != "linux":
        flags.append("--python-platform=linux")
    newest = uv.resolve(wanted, flags, preferred)
    if as_of is None:
        return without_build(newest)
    dated = [*flags, f"--exclude-newer={as_of.isoformat()}"]
    if "torch" not in newest:
        return without_build(uv.resolve(wanted, dated, preferred))
    # torch's dependencies must be free to follow it, but each stays at the date where torch allows that.
    alone = replace(wanted, lines=[f"torch=={newest['torch']}"], from_project=False)
    exempt = {*TORCH_PACKAGES, *uv.resolve(alone, flags, {})}
    at_date = {
        name: version
        for name, version in _resolved_if_possible(uv, wanted, dated).items()
        if name not in TORCH_PACKAGES
    }
    exemptions = [f"--exclude-newer-package={name}=false" for name in sorted(exempt)]
    return without_build(uv.resolve(wanted, [*dated, *exemptions], at_date | dict(preferred)))


def _resolved_if_possible(uv: Uv, wanted: Requirements, flags: Sequence[str]) -> dict[str, str]:
    """It is not, where the requirements ask for a torch from after the date."""
    try:
        return without_build(replace(uv, log=Log(1024)).resolve(wanted, flags, {}))
    except Failed as error:
        if error.failure.fault == "platform":
            raise
        return {}
