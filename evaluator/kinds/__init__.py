"""Task kinds: what a script is given, and what it must write."""

from evaluator.kinds.answers import Answers
from evaluator.kinds.base import TaskKind
from evaluator.kinds.choices import Choices
from evaluator.kinds.explained import Explained
from evaluator.kinds.images import Images
from evaluator.kinds.questions import Questions

KINDS: dict[str, TaskKind] = {
    kind.name: kind for kind in (Answers(), Choices(), Explained(), Questions(), Images())
}


def script_name(task: int) -> str:
    return f"submission_task{task}.py"
