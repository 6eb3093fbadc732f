import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as runs
from hypothesis import strategies as st
from nltk.tokenize import NLTKWordTokenizer
from nltk.translate.meteor_score import single_meteor_score
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU

from evaluator.metrics import METRICS, cautions
from evaluator.metrics.base import rounded
from evaluator.metrics.texts import meteor
from evaluator.metrics.texts.wordnet import load_wordnet
from evaluator.scoring.scores import weighted_sums
from tests.support.challenges import as_answer, item
from tests.support.scores import statistics

WORDS = [
    "polyp",
    "polyps",
    "red",
    "Red",
    "crimson",
    "large",
    "big",
    "no",
    ";",
    "5-10mm",
    "<5mm",
    "cannot",
    "x,",
]
TEXT = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)


def value(metric, pairs, weights=None):
    items = [item(truth) if isinstance(truth, str) else truth for truth, _ in pairs]
    rows = statistics(METRICS[metric], items, [as_answer(answer) for _, answer in pairs])
    return METRICS[metric].value(weighted_sums(np.array([weights or [1] * len(pairs)]), rows))[0]


@given(TEXT, TEXT)
def test_rouge_and_meteor_equal_their_libraries(reference, answer):
    for name, theirs in RougeScorer(["rouge1", "rouge2", "rougeL"]).score(reference, answer).items():
        assert value(f"gi/{name}", [(reference, answer)]) == pytest.approx(theirs.fmeasure)
    words = NLTKWordTokenizer().tokenize
    theirs = single_meteor_score(words(reference), words(answer), wordnet=load_wordnet())
    assert value("gi/meteor", [(reference, answer)]) == pytest.approx(theirs)


@runs(max_examples=1000)
@given(st.lists(st.sampled_from(["a", "B", "1", " ", "-", ",", ";", "wanna"]), max_size=10), st.booleans())
def test_the_quick_way_to_tokens_equals_nltk(parts, period):
    text = "".join(parts) + "." * period
    assert list(meteor.tokens(text)) == [word.lower() for word in NLTKWordTokenizer().tokenize(text.rstrip())]


@given(st.lists(st.tuples(TEXT, TEXT, st.integers(1, 3)), min_size=1, max_size=6))
def test_corpus_bleu_of_a_resample_equals_sacrebleu_on_the_repeated_rows(rows):
    pairs = [(reference, f"{reference} {extra}"[3:]) for reference, extra, _ in rows]
    repeated = [pair for pair, row in zip(pairs, rows, strict=True) for _ in range(row[2])]
    references, answers = zip(*repeated, strict=True)
    theirs = BLEU(smooth_method="none").corpus_score(answers, [references]).score / 100
    assert value("gi/bleu", pairs, [row[2] for row in rows]) == pytest.approx(theirs)


@given(st.integers(0, 20_000))
def test_rounding_is_pythons(halves):
    assert rounded(np.array([halves / 20_000]), 4)[0] == round(halves / 20_000, 4)


def subtype(name, reference):
    return item(reference, groups={"question_subtype": name})


@pytest.mark.parametrize(
    ("metric", "truth", "answer", "expected"),
    [
        ("vqa-med/accuracy", item("cyst", "two solid masses"), "The 2 solid-masses.", 1),
        ("vqa-med/bleu", "pulmonary embolism", "no pulmonary embolism", 1),
        ("vqa-med/bleu", "pulmonary embolism", "pulmonary nodule", 0.8409),
        ("vqa-med/bleu", "is there a mass?", ("is there a mass?", "which organ?"), 1),
        ("vqa-med/mean_bleu", "is there a mass?", ("is there a mass?", "which organ?"), 0.5),
        ("deeptumorvqa/choice", "A", "Answer: C", 1),
        ("deeptumorvqa/choice", "C", "<think>A or B</think> C", 1),
        ("choice_accuracy", "C", "Answer: C", 1),
        ("choice_accuracy", "A", "A lesion is seen", 0),
        ("choice_accuracy", item("B", inputs={"options": {"B": "T1_CE"}}), "t1 ce.", 1),
        ("mm-neuroonco/accuracy", "A", "glioma", 1),
        ("deeptumorvqa/free_form", subtype("lesion counting", "10"), "about 12", 0.8),
        ("deeptumorvqa/threshold_mra", subtype("lesion counting", "100"), "122", 0.6),
        ("deeptumorvqa/free_form", subtype("fatty liver", "10"), "12", 0),
        ("deeptumorvqa/free_form", "10.0 cm3", "9", 0.9),
        ("deeptumorvqa/free_form", "No", "no, there is none", 1),
        ("deeptumorvqa/typed", subtype("organ volume measurement", "1500.5"), "About 1,500.5 cm3", 1),
        ("deeptumorvqa/typed", subtype("PDAC existence", "No"), "Not sure", 0),
        ("answer_accuracy", "two solid masses", "The 2 solid-masses.", 1),
        ("answer_accuracy", "hepatitis a", "hepatitis", 0),
        (
            "question_f1",
            item("Is there a mass?", "Which organ?"),
            ("Is a mass there?", "Is a mass there?"),
            0.5,
        ),
        ("f1", "polyp; ulcer", "polyp; ulcer; cancer; bleeding", 2 / 3),
        ("keyword_recall", item("x", keywords=("left lobe", "round")), "Left-lobe, surrounded", 0.5),
    ],
)
def test_small_cases(metric, truth, answer, expected):
    assert value(metric, [(truth, answer)]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "misleading", "sound", "words"),
    [
        ("deeptumorvqa/choice", "Answer: C", "C", "'Answer: C' counts as A"),
        ("mm-neuroonco/accuracy", "glioma", "(B)", "'glioma' counts as A"),
        ("deeptumorvqa/free_form", "1,500.5", "1500.5", "misreads the number"),
        ("gi/rouge1", "<5mm", "5mm", "<5mm from >5mm"),
        ("vqa-med/bleu", ("what?",) * 16, ("what?",), "16 questions an image"),
    ],
)
def test_a_quirk_that_would_mislead_is_warned_of(metric, misleading, sound, words):
    assert words in cautions([metric], [as_answer(misleading)])[0]
    assert cautions([metric], [as_answer(sound)]) == []
