"""Whether a script that has crashed is worth a second rehearsal, with the packages of its commit's day."""

from collections.abc import Collection, Mapping

from packaging.version import InvalidVersion, Version

from evaluator.running.environments.torch_builds import without_build


def changed_versions(
    installed: Mapping[str, str], dated: Mapping[str, str], named: Collection[str]
) -> list[str]:
    """Each as "name 1.0 for 2.0". Empty if nothing is older, and none that the team has `named` differs."""
    now = without_build(installed)
    changed = [name for name in dated if name in now and dated[name] != now[name]]
    if not any(name in named or _is_older(dated[name], now[name]) for name in changed):
        return []
    changed.sort(key=lambda name: name not in named)
    return [f"{name} {dated[name]} for {now[name]}" for name in changed]


def _is_older(version: str, other: str) -> bool:
    try:
        return Version(version) < Version(other)
    except InvalidVersion:
        return False
