"""The parts of `challenge.toml` for models that bring no script: which may enter, and how a task asks."""

from collections.abc import Collection
from typing import Annotated, Any, Self

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from evaluator.answering.questions import PLACEHOLDER
from evaluator.answering.settings import Asking
from evaluator.base_environment import BaseEnvironment
from evaluator.messages import Message, setting
from evaluator.patterns import matching
from evaluator.repos import REPO_ID

# The engine leans on how this version of transformers generates.
ENGINE_REQUIREMENTS = ("torch", "torchvision", "transformers==5.27.*", "peft", "nibabel", "pillow")
# Beside a row's columns, a prompt may name these.
_DERIVED = ("options", "letters", "view")


def _requirements_parse(lines: list[str]) -> list[str]:
    for line in lines:
        try:
            Requirement(line)
        except InvalidRequirement:
            raise ValueError(f"{line!r} is not a requirement such as 'torch' or 'numpy>=2'") from None
    return lines


RequirementLines = Annotated[list[str], AfterValidator(_requirements_parse)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class ModelRules(_Table):
    # Whether a public model may be entered by others than its owners. By default, where models are ranked.
    from_anyone: bool | None = None
    # Whether a model may run the Python files of its repo. It is then trusted no more than a script.
    own_code: bool = False
    # The environment of every model, in place of the challenge's base.
    requirements: RequirementLines = list(ENGINE_REQUIREMENTS)
    # The benchmark on the Hub, which a model's `.eval_results` file names.
    dataset: Annotated[str, matching(f"({REPO_ID})?", "owner/name")] = ""

    @property
    def base(self) -> BaseEnvironment:
        return BaseEnvironment(requirements=tuple(self.requirements))


class PromptLine(_Table):
    text: str
    # The values that columns must have for the line to be used.
    when: dict[str, str] = {}
    # The only answers, where this line makes the question a closed one.
    allowed: list[Annotated[str, Field(min_length=1)]] = Field([], max_length=26)


class AskingTable(_Table):
    """`Asking`, as the challenge file has it."""

    system: str = Asking.system
    prompt: list[PromptLine] = []
    view: str = Asking.view
    window: list[float] = Field(list(Asking.window), min_length=2, max_length=2)
    max_new_tokens: PositiveInt = Asking.max_new_tokens
    thinking_tokens: NonNegativeInt = Asking.thinking_tokens
    processor_options: dict[str, Any] = {}

    @field_validator("prompt", mode="before")
    @classmethod
    def _as_lines(cls, prompt: object) -> object:
        lines = prompt.strip().splitlines() if isinstance(prompt, str) else prompt
        if not isinstance(lines, list):
            return lines
        return [{"text": line} if isinstance(line, str) else line for line in lines]

    @model_validator(mode="after")
    def _can_be_asked(self) -> Self:
        if self.prompt and not any("{question}" in line.text for line in self.prompt):
            raise ValueError("the prompt must hold {question}")
        if self.window[1] <= 0:
            raise ValueError("the window is a level and a width, and the width must be above 0")
        return self

    def check_columns(self, columns: Collection[str]) -> None:
        """A model is given no column that a script is not."""
        named = [name for line in self.prompt for name in (*PLACEHOLDER.findall(line.text), *line.when)]
        for name in named:
            if name not in (*columns, *_DERIVED):
                raise ValueError(
                    Message(f"the prompt names {name!r}, so ", setting("extra_columns"), " must list it")
                )
        if (self.view or "view" in named) and "views" not in columns:
            raise ValueError(Message('asking for a view needs "views" in ', setting("extra_columns")))
        if self.prompt and "options" in columns and "options" not in named:
            raise ValueError("the prompt must hold {options}")
