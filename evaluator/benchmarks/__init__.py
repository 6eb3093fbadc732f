"""The benchmarks' presets, and the readers of their native files."""

import secrets
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from evaluator.benchmarks.classic import (
    OmniMedVqaFormat,
    OpenAndClosedFormat,
    PmcVqaFormat,
    SlakeFormat,
    VqaRadFormat,
)
from evaluator.benchmarks.deeptumor import DeepTumorChoicesFormat, DeepTumorFormat
from evaluator.benchmarks.gi import GiFormat
from evaluator.benchmarks.medico import MedicoExplainedFormat, MedicoFormat
from evaluator.benchmarks.mediqa import MediqaFormat
from evaluator.benchmarks.neuroonco import NeuroOncoChoicesFormat, NeuroOncoFormat
from evaluator.benchmarks.plain import Format
from evaluator.benchmarks.vqa_med import VqaMedFormat
from evaluator.challenge.config import FILE_NAME, Config, Task
from evaluator.errors import InputError

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
_FORMATS: dict[str, type[Format]] = {
    "table": Format,
    "gi": GiFormat,
    "vqa-med": VqaMedFormat,
    "deeptumorvqa": DeepTumorFormat,
    "mm-neuroonco": NeuroOncoFormat,
    "medico": MedicoFormat,
    "mediqa": MediqaFormat,
    "vqa-rad": VqaRadFormat,
    "slake": SlakeFormat,
    "path-vqa": OpenAndClosedFormat,
    "pmc-vqa": PmcVqaFormat,
    "omnimedvqa": OmniMedVqaFormat,
}
# By format and kind: the benchmarks whose tasks have files of different shapes.
_FORMATS_OF_ONE_KIND: dict[tuple[str, str], type[Format]] = {
    ("deeptumorvqa", "choices"): DeepTumorChoicesFormat,
    ("mm-neuroonco", "choices"): NeuroOncoChoicesFormat,
    ("medico", "explained"): MedicoExplainedFormat,
}


def format_of(task: Task, named: Mapping[str, Sequence[str]] = {}) -> Format:
    if task.format not in _FORMATS:
        raise InputError(
            f"The format of task {task.number}, {task.format!r}, is not one of {', '.join(_FORMATS)}."
        )
    return _FORMATS_OF_ONE_KIND.get((task.format, task.kind), _FORMATS[task.format])(task, named)


def preset_text(name: str) -> str:
    """With a seed of its own: a known one tells anyone who has the source which images are in which split."""
    return PRESETS[name].read_text("utf-8").replace("\nseed = 0\n", f"\nseed = {secrets.randbits(63)}\n")


def find_config(competition: str) -> Config:
    """Of a preset, or of a challenge folder. A folder wins, since it may be named after its preset."""
    own = Path(competition, FILE_NAME)
    if own.exists():
        return Config.read(own)
    if competition == "demo":
        return Config.read(Path(__file__).parents[1] / "demo" / FILE_NAME)
    if competition not in PRESETS:
        raise InputError(
            f"{competition!r} is neither a challenge folder nor one of demo, {', '.join(PRESETS)}."
        )
    return Config.model_validate(tomllib.loads(PRESETS[competition].read_text("utf-8")))
