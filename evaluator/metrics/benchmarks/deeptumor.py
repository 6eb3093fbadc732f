"""DeepTumorVQA 2.0's accuracy: each subtype's rounded score, weighted by its number of questions."""

import math
import re
from abc import abstractmethod
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from operator import attrgetter

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.answers.choices import misreading
from evaluator.metrics.base import Floats, Metric, Rows, rounded, share
from evaluator.metrics.benchmarks.deeptumor_types import answer_type

_WITHIN = {f"tol_{percent}": percent / 100 for percent in (5, 10, 20, 50)}
_THRESHOLDS = [percent / 100 for percent in range(5, 55, 5)]
# Each figure that a subtype reports beside its score, as a numerator and a denominator.
_SHARES = {
    "mean_mra": ("mra", "n_scored"),
    **{name: (name, "n_scored") for name in _WITHIN},
    "sensitivity": ("yes_found", "yes"),
    "specificity": ("no_kept", "no"),
    "partial_accuracy": ("partial", "categorical"),
}
_REPORTED = {
    "choice": ("n_parsed",),
    "numeric": ("n_scored", "mean_mra", *_WITHIN),
    "binary": ("sensitivity", "specificity"),
    "categorical": ("partial_accuracy",),
}
_COUNTS = list(dict.fromkeys([*_REPORTED, "n_parsed", *(name for pair in _SHARES.values() for name in pair)]))
_COLUMN = {name: column for column, name in enumerate(_COUNTS)}
_MISREAD_NUMBER = re.compile(r"\D*(\d+,\d|(?<!\w)\.\d|\d[\d.]*[eE][-+]?\d|\N{MINUS SIGN}\d)")
_MISREAD_YES = re.compile(r"(?is)no[a-z].*\byes\b")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")

_Case = tuple[str, tuple[str, ...], str]
# An item's score (None leaves it out of its subtype's mean), and what it adds to the counts.
_Judgement = tuple[float | None, dict[str, float]]


def without_thinking(reply: str) -> str:
    kept = []
    while "<think>" in reply:
        before, _, rest = reply.partition("<think>")
        kept.append(before)
        reply = rest.partition("</think>")[2]
    return "".join([*kept, reply]).strip()


@lru_cache(maxsize=4096)
def official_letter(reply: str) -> str:
    found = re.search(r"\A[A-D]|\b[A-D]\b", without_thinking(reply).upper())
    return found[0] if found else ""


def relative_error(given: float | None, wanted: float) -> float:
    if given is None:
        return math.inf
    return abs(given - wanted) / abs(wanted) if wanted else math.inf if given else 0


def threshold_accuracy(error: float) -> float:
    return (len(_THRESHOLDS) - bisect_right(_THRESHOLDS, error)) / len(_THRESHOLDS)


def distinct_cases(items: Sequence[Item], answers: Sequence[Answer]) -> tuple[list[_Case], list[int]]:
    """Each distinct subtype, references and reply, to be judged once; and which of them each item has."""
    numbers: defaultdict[_Case, int] = defaultdict(count().__next__)
    subtypes = [item.first_group("question_subtype") for item in items]
    references, replies = map(attrgetter("references"), items), map(attrgetter("text"), answers)
    case_of_item = list(map(numbers.__getitem__, zip(subtypes, references, replies, strict=True)))
    return list(numbers), case_of_item


class _BySubtype(Metric):
    """The columns are the counts, then three for each subtype: questions, those scored, and their score."""

    name, title = "accuracy", "Accuracy"
    is_official = True

    @abstractmethod
    def judge(self, subtype: str, reference: str, reply: str) -> _Judgement: ...

    def _best(self, subtype: str, references: tuple[str, ...], reply: str) -> _Judgement:
        best = self.judge(subtype, references[0], reply)
        for other in references[1:]:
            best = max(best, self.judge(subtype, other, reply), key=lambda judged: judged[0] or 0)
        return best

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        from scipy.sparse import csr_array

        cases, case_of_item = distinct_cases(items, answers)
        subtypes = sorted({subtype for subtype, _, _ in cases})
        first = {subtype: len(_COUNTS) + 3 * position for position, subtype in enumerate(subtypes)}
        values: list[float] = []
        columns: list[int] = []
        starts = [0]
        for case in cases:
            score, counts = self._best(*case)
            values += (*counts.values(), 1, score is not None, score or 0)
            columns += (*map(_COLUMN.__getitem__, counts), *range(first[case[0]], first[case[0]] + 3))
            starts.append(len(values))
        shape = len(cases), len(_COUNTS) + 3 * len(subtypes)
        return csr_array((np.array(values, dtype=np.float64), columns, starts), shape=shape)[case_of_item]

    def value(self, sums: Floats) -> Floats:
        questions, scored, score = (sums[..., len(_COUNTS) + part :: 3] for part in range(3))
        weighted = (rounded(share(score, scored), 4) * questions).sum(axis=-1)
        return rounded(share(weighted, questions.sum(axis=-1)), 4)

    def details(self, sums: Floats) -> dict[str, int | float]:
        if np.count_nonzero(sums[len(_COUNTS) :: 3]) != 1:
            return {}
        counts = dict(zip(_COUNTS, sums.tolist(), strict=False))
        shares = {
            name: round(counts[part] / (counts[whole] or 1), 4) for name, (part, whole) in _SHARES.items()
        }
        reported = [name for kind, names in _REPORTED.items() if counts[kind] for name in names]
        return {name: shares[name] if name in shares else int(counts[name]) for name in reported}


class DeepTumorChoice(_BySubtype):
    def judge(self, subtype: str, reference: str, reply: str) -> _Judgement:
        letter = official_letter(reply)
        return letter == reference.upper(), {"choice": 1, "n_parsed": bool(letter)}

    def caution(self, answers: Sequence[Answer]) -> str | None:
        return misreading(answers, official_letter)


class DeepTumorFreeForm(_BySubtype):
    def judge(self, subtype: str, reference: str, reply: str) -> _Judgement:
        kind, reply = answer_type(subtype, reference), without_thinking(reply)
        if kind == "numeric":
            return self._numeric(reference, reply)
        if kind == "binary":
            truth, given = _yes_or_no(reference), _yes_or_no(reply)
            counts = {"yes": truth == "yes", "yes_found": truth == given == "yes", "no": truth == "no"}
            return bool(truth) and truth == given, {
                "binary": 1,
                **counts,
                "no_kept": truth == "no" and given != "yes",
            }
        truth, given = _category(reference), _category(reply)
        is_part = bool(truth and given) and (truth in given or given in truth)
        return truth == given, {"categorical": 1, "partial": truth == given or is_part}

    def relative_accuracy(self, error: float) -> float:
        return max(0, 1 - error)

    def caution(self, answers: Sequence[Answer]) -> str | None:
        for reply in (without_thinking(answer.text) for answer in dict.fromkeys(answers)):
            if _MISREAD_NUMBER.match(reply):
                return f"The official reader misreads the number in {reply[:60]!r}. Write it like -1500.5."
            if _MISREAD_YES.match(reply):
                return f"The official reader takes {reply[:60]!r} for no. Start with yes or no."
        return None

    def _numeric(self, reference: str, reply: str) -> _Judgement:
        truth = _NUMBER.search(reference)
        if not truth:
            return None, {"numeric": 1}
        given = _NUMBER.search(reply)
        error = relative_error(float(given[0]) if given else None, float(truth[0]))
        score = self.relative_accuracy(error)
        counts = {"numeric": 1, "n_scored": 1, "mra": score}
        for name, limit in _WITHIN.items():
            if error <= limit:
                counts[name] = 1
        return score, counts


class ThresholdMra(DeepTumorFreeForm):
    """With numbers scored by the mean relative accuracy of Yang et al. 2024, which the benchmark cites."""

    name, title = "accuracy_threshold_mra", "Accuracy, threshold MRA"
    is_official, takes_whole_reply = False, True

    def relative_accuracy(self, error: float) -> float:
        return threshold_accuracy(error)

    def details(self, sums: Floats) -> dict[str, int | float]:
        return {}


def _yes_or_no(text: str) -> str:
    text = text.strip().lower()
    found = re.match(r"yes|no", text) or re.search(r"\byes\b", text) or re.search(r"\bno\b", text)
    return found[0] if found else ""


def _category(text: str) -> str:
    return re.sub(r"\s+", " ", re.sub(r"[^\w\s-]", "", text.strip().lower()))


class FurtherFigure(Metric):
    """A share that the benchmark reports beside its ranking score, over all rows that it applies to."""

    is_official = True

    def __init__(self, name: str, source: DeepTumorFreeForm) -> None:
        self.name, self.source = name, source
        self.title = f"Within {name.removeprefix('tol_')}%" if name in _WITHIN else name.capitalize()
        self._columns = [_COLUMN[part] for part in _SHARES[name]]

    def derive(self, rows: Rows) -> Rows:
        return rows[:, self._columns]

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        return self.derive(DeepTumorFreeForm().statistics(items, answers))


FURTHER_FIGURES = (*_WITHIN, "sensitivity", "specificity")
