"""A preset's file, with what the organizer has written already."""

import tomllib
from typing import Any

import tomlkit

from evaluator.benchmarks import PRESETS, preset_text
from portal.setting_up.rule_edits import PARTS, set_key


def preset_with_own_parts(preset: str, current: Any) -> str:
    """`current` is the challenge file's document. What an earlier preset put there is not the organizer's."""
    document: Any = tomlkit.parse(preset_text(preset))
    ours = current.unwrap()
    presets = [tomllib.loads(path.read_text("utf-8")) for path in PRESETS.values()]
    for key in ("name", "pages", *PARTS):
        if key in ours and all(ours[key] != other.get(key) for other in presets):
            set_key(document, key, ours[key])
    presets_quotas = [task.get("quota") for other in presets for task in other["tasks"]]
    quotas = {task["number"]: task["quota"] for task in ours["tasks"] if "quota" in task}
    for task in document["tasks"]:
        if task["number"] in quotas and quotas[task["number"]] not in presets_quotas:
            set_key(task, "quota", quotas[task["number"]])
    return tomlkit.dumps(document)
