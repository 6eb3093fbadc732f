"""What a board says of a model."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from evaluator.challenge.config import Task

# Empty where nobody has said.
Training = Literal["", "zero-shot", "fine-tuned"]
Access = Literal["", "open", "gated", "api"]


@dataclass(frozen=True)
class ModelFacts:
    parameters: int | None = None
    licence: str = ""
    base_model: str = ""
    access: Access = ""
    # Whether it was trained for this benchmark.
    training: Training = ""


def with_asking(identity: str, task: Task) -> str:
    """The same model is another submission once the task asks in another way."""
    asking = task.asking.model_dump_json(exclude_defaults=True)
    return f"{identity}-{hashlib.sha256(asking.encode()).hexdigest()[:8]}"


def is_asked_as_now(identity: str, task: Task) -> bool:
    return identity == with_asking(identity.partition("-")[0], task)
