"""The baseline that never looks at the image: the audit's best guesser."""

from evaluator.audit.shortcuts import probe
from evaluator.challenge.folder import Challenge
from evaluator.items import Answer
from evaluator.kinds.base import as_output

METHOD = (
    "The best of the audit's guessers that open no image. It is cross-validated: each hidden case is guessed "
    "from the references of other hidden cases."
)


def blind_answers(challenge: Challenge, number: int, phase: str = "") -> bytes:
    """To the phase's hidden rows, as a script's output."""
    guesses = probe(challenge.config.task(number), challenge.hidden_items(number, phase), sizes=[]).answers
    return as_output(list(map(Answer, guesses)))
