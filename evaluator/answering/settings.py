"""How a task asks, and which model is asked. A starter's `model.json` holds both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# The least that an agent may write in a turn: a few calls, or its answer.
AGENT_TURN_TOKENS = 512


@dataclass(frozen=True, kw_only=True)
class Asking:
    system: str = ""
    # Each line has a `text`, and may have `when` and `allowed`. With no line, the prompt is the usual one.
    prompt: Sequence[Mapping[str, Any]] = ()
    # Where a case can be shown in several ways. By default the first.
    view: str = ""
    # For CT: level and width in Hounsfield units. These suit the abdomen's soft tissue.
    window: Sequence[float] = (40, 400)
    max_new_tokens: int = 64
    # What a model may use beyond those, for as long as it is thinking.
    thinking_tokens: int = 4096
    processor_options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Settings(Asking):
    model: str
    dtype: str = "auto"
    # The most images in a batch. 0 for as many as the GPU's memory holds.
    batch_size: int = 0
    trust_remote_code: bool = False
