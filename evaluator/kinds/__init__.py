"""Task kinds: what a script is given, and what it must write."""

from evaluator.kinds.answers import Answers
from evaluator.kinds.base import TaskKind

KINDS: dict[str, TaskKind] = {kind.name: kind for kind in (Answers(),)}


def script_name(task: int) -> str:
    return f"submission_task{task}.py"
