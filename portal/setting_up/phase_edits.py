"""Completing an edit of the phases, before it is checked."""

from typing import Any

from evaluator.challenge.config import Config


def completed_phases(given: Any, running: Config, in_use: set[str]) -> Any:
    """`given` may be of any shape. What is not a list of tables is left for the check to refuse."""
    if not (isinstance(given, list) and all(isinstance(phase, dict) for phase in given)):
        return given
    phases: list[dict[str, Any]] = []
    for phase in given:
        completed = dict(phase)
        if phases and not phase.get("opens"):
            completed["opens"] = phases[-1].get("closes")
        if isinstance(phase.get("earlier_names", []), list):
            completed.pop("earlier_names", None)
            if earlier_names := _earlier_names(phase, running, in_use):
                completed["earlier_names"] = earlier_names
        phases.append(completed)
    return phases


def _earlier_names(phase: dict[str, Any], running: Config, in_use: set[str]) -> list[str]:
    """Those that the phase has had. One that nothing was stored under is left free for another phase."""
    known_as = phase.get("earlier_names") or [phase.get("name")]
    names: list[str] = []
    for old in running.phases:
        # A form that was opened before a renaming still knows the phase by an earlier name.
        is_named_as_before = "earlier_names" in phase and any(name in known_as for name in old.earlier_names)
        if old.name in known_as or is_named_as_before:
            names += old.earlier_names
            if old.name in in_use:
                names.append(old.name)
    return [name for name in names if name != phase.get("name")]
