"""Messages in the browser's terms: its forms and tabs, and never a flag, a server's path or a file's key."""

import logging
from functools import lru_cache
from pathlib import PurePath

from evaluator.messages import Advice, Control, Fix, Message, OnServer, Part, Setting

# What Set-up's forms call their fields. The templates take them from here, so a message cannot misname one.
CONTROLS = {
    Control.APPEND: "Add to the rows that are there",
    Control.CASE: "Patient or case",
    Control.CUT: "Its rows go to",
    Control.PHASE: "For the phase",
    Control.RECUT: "Draw the splits anew",
    Control.SKIP_MISSING: "Leave out rows that lack an image or answer",
}
ROLES = {
    "image": "Image",
    "question": "Question",
    "answer": "Right answer (the reference)",
    "case": CONTROLS[Control.CASE],
    "key": "The question's own id",
    "options": "Options",
    "question_type": "Type of question",
    "prompt": "Prompt",
}
_SETTINGS = {
    "accepts": "Teams submit",
    "agreement_version": "Version",
    "extra_columns": "Further columns that scripts see",
    "rank_by": "Ranks",
}
FIXES = {
    Fix.ADD_IMAGES: "Upload those images, or mend the table and upload it again.",
    Fix.CHOOSE_CUT: f"choose that split too under “{CONTROLS[Control.CUT]}”",
    Fix.GIVE_EDGES: "Write ranges in that column, such as 40-59, and import again.",
    Fix.GIVE_QUESTIONS: "To ask the real ones, upload their file and choose it beside the columns.",
    Fix.IMPORT_IMAGES: "Upload the images in Set-up, and import the table again.",
    Fix.IMPORT_SPLIT: "Import one in Set-up, under Questions and images.",
    Fix.KEEP_TOGETHER: (
        f"import with their column as “{ROLES['case']}”, and after an earlier import also tick "
        f"“{CONTROLS[Control.RECUT]}”"
    ),
    Fix.MAP_REAL_IMAGES: "Then upload the table again.",
    Fix.MEND_OVERLAP: "Remove them from the table of the {split}, and import that again.",
    Fix.NAME_COLUMN: "Choose the column under “{role}”.",
    Fix.NOT_AN_ID: (
        f"If it names the patient, choose it under “{ROLES['case']}”. If it is no id at all, choose “none” "
        f"under “{ROLES['key']}”."
    ),
    Fix.NUMBER_ON: f"To have the new ones numbered on, choose “none” under “{ROLES['key']}”.",
    Fix.REPLACE: f"Import it again to replace it, or tick “{CONTROLS[Control.APPEND]}”.",
    # Set-up opens the portal again by itself.
    Fix.RESTART: "",
    Fix.SET_DEADLINE: "Give it a deadline, under Rules.",
}
_logger = logging.getLogger(__name__)


def in_browser(value: object) -> object:
    """Words a `Message`, and leaves any other value as it is. All that a template prints passes here."""
    return worded(value) if isinstance(value, Message) else value


def worded(part: Part) -> str:
    match part:
        case Message():
            if any(isinstance(inner, OnServer) for inner in part.parts):
                _log_once(part)
            return "".join(map(worded, part.parts))
        case PurePath():
            return part.name
        case Control():
            return f"“{CONTROLS[part]}”"
        case Fix():
            return FIXES[part]
        case Advice(fix, facts):
            role = str(facts.get("role", ""))
            return FIXES[fix].format_map({**facts, "role": ROLES.get(role, role)})
        case Setting():
            return _setting(part)
        case OnServer():
            return "Whoever runs the server finds the details in its log."
    return part


def _setting(setting: Setting) -> str:
    """`tasks[0].metrics[4]` is “Task 1, Metrics”, and `phases[1].closes` is “Phase 2, Closes”."""
    names: list[str] = []
    for key in setting.keys:
        if isinstance(key, str):
            names.append(_SETTINGS.get(key) or key.replace("_", " ").capitalize())
        elif names == ["Tasks"]:
            names = [f"Task {setting.task_number or key + 1}"]
        elif names and names[-1] in ("Phases", "Pages"):
            names[-1] = f"{names[-1].removesuffix('s')} {key + 1}"
    return f"“{names[0]}”" if len(setting.keys) == len(names) == 1 else ", ".join(names)


@lru_cache(maxsize=100)
def _log_once(text: str) -> None:
    """A pane shows the same message every second."""
    _logger.warning("%s", text)
