"""Multiple choice: the answer is an option's letter, or a reply that the metric reads one from."""

from evaluator.kinds.answers import Answers


class Choices(Answers):
    name = "choices"
    columns = ("question", "options")
