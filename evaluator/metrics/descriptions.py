"""Each metric in a sentence, and the kinds of task that it suits. Organizers choose metrics by these."""

from typing import NamedTuple

from evaluator.metrics import METRICS
from evaluator.reliance.measure import RELIANCE


class Description(NamedTuple):
    id: str
    title: str
    sentence: str
    kinds: tuple[str, ...]
    # Of the benchmark that it belongs to, if any.
    benchmark: str


_WORDS = ("answers", "explained")
_TEXTS = (*_WORDS, "questions")
_CHOICES, _EXPLAINED, _QUESTIONS, _IMAGES = ("choices",), ("explained",), ("questions",), ("images",)
_BENCHMARKS = {
    "gi": "MEDVQA-GI",
    "vqa-med": "VQA-Med",
    "deeptumorvqa": "DeepTumorVQA",
    "mm-neuroonco": "MM-NeuroOnco",
    "mediqa": "MEDIQA",
    "llava-med": "LLaVA-Med",
    "pmc-vqa": "PMC-VQA",
    "omnimedvqa": "OmniMedVQA",
}
# By the kinds that they suit, the most usual first.
_SENTENCES: list[tuple[tuple[str, ...], dict[str, str]]] = [
    (_CHOICES, {"choice_accuracy": "The share of questions for which a right option was chosen."}),
    (
        _WORDS,
        {
            "accuracy": "The share of answers that are exactly right, whatever their letter case.",
            "f1": "Precision and recall in one figure. A rare answer counts as much as a common one.",
            "precision": "How often an answer is right when it is given, averaged over the possible answers.",
            "recall": "How often an answer is given when it is right. Do not rank by it: long lists win.",
            "sensitivity": "Of the questions whose right answer is yes, the share answered yes.",
            "specificity": "Of the questions whose right answer is no, the share answered no.",
            "lenient_accuracy": "As accuracy, but usual synonyms and a few further words are accepted.",
            "answer_accuracy": "As accuracy, but articles are ignored and “two” counts as 2.",
            "numeric": "The share of measurements within 10% of the right one, in any unit.",
            "token_f1": "The words shared with the right answer, in any order. Suits short phrases.",
            "token_recall": "The share of the right answer's words that an answer has. Long answers gain.",
            "keyword_recall": "The share of keywords that an answer has. Needs a column of keywords.",
        },
    ),
    (_QUESTIONS, {"question_f1": "How well the written questions match the right ones, paired one to one."}),
    (
        _TEXTS,
        {
            "rougeL": "The longest run of words, gaps allowed, shared with the right text. Suits sentences.",
            "rouge1": "The single words shared with the right text.",
            "rouge2": "The pairs of words shared with the right text.",
            "bleu": "Phrases of up to four words shared with the right text. Suits long answers.",
            "weighted_bleu": "BLEU for several right answers, of which the better ones weigh more.",
            "meteor": "The words shared with the right text, counting synonyms and word order.",
        },
    ),
    (
        _EXPLAINED,
        {
            "dice": "The overlap of the marked region with the experts'. Needs a column of masks or boxes.",
            "iou": "The same overlap, measured more strictly: the shared area over the joint area.",
            "brier": "Whether answers are confident when right and doubtful when wrong. Lower is better.",
            "calibration": "The gap between stated confidence and being right. Lower is better.",
        },
    ),
    (
        _IMAGES,
        {
            "energy_distance": "How far each prompt's images are from its real ones. Lower is better.",
            "fid": "How far all made images are from all real ones, as papers report it. Lower is better.",
            "fbd_all": "The same distance, by the task's own image model. Lower is better.",
            "fidelity_all": "How close each prompt's images are to its real ones.",
            "agreement_all": "How alike the images are for two wordings of one prompt.",
            "diversity_all": "How much the images of one prompt differ from each other.",
            "ssim": "How like its nearest real image each image is, pixel by pixel. Needs no image model.",
            "gi/fidelity": "How close the images of each pair of prompts are to the real ones.",
            "gi/agreement": "How alike the images of a pair's two prompts are.",
            "gi/diversity": "How much the images of one prompt differ from each other.",
            "gi/fbd": "How far all made images are from all real ones. Lower is better.",
        },
    ),
    (
        _WORDS,
        {
            "gi/bleu": "Shared phrases of up to four words, where letter case counts.",
            "gi/rouge1": "Shared single words.",
            "gi/rouge2": "Shared pairs of words. A right answer of one word scores 0.",
            "gi/rougeL": "The longest shared run of words.",
            "gi/meteor": "Shared words and synonyms. A right answer of one word scores 0.5.",
            "vqa-med/accuracy": "The share of answers that are right, ignoring marks and articles.",
            "deeptumorvqa/free_form": "A number scores by its relative error; other answers must match.",
            "deeptumorvqa/threshold_mra": "A number scores by how many of ten error limits it keeps.",
            "deeptumorvqa/typed": "As threshold MRA, with numbers and yes or no read as they are meant.",
            **{
                f"deeptumorvqa/tol_{percent}": f"The share of numbers within {percent}% of the right one."
                for percent in (5, 10, 20, 50)
            },
            "deeptumorvqa/sensitivity": "The share of yes questions answered yes.",
            "deeptumorvqa/specificity": "The share of no questions answered no, or left undecided.",
            "mediqa/deltableu": "BLEU in which each right answer weighs by its author's standing.",
            "llava-med/open_recall": "On open questions, the share of the right words that were given.",
            "llava-med/closed_accuracy": "On closed questions, the share of replies with the right answer.",
        },
    ),
    (
        _TEXTS,
        {
            "vqa-med/bleu": "Shared phrases between an image's best text and a right one.",
            "vqa-med/mean_bleu": "Shared phrases, averaged over all of an image's texts.",
        },
    ),
    (
        _CHOICES,
        {
            "deeptumorvqa/choice": "Takes a reply's first letter from A to D for its choice.",
            "mm-neuroonco/accuracy": "Takes the first letter from A to E that stands alone for the choice.",
            "mm-neuroonco/trap_accuracy": "Accuracy on the questions that are marked as traps.",
            "pmc-vqa/accuracy": "Takes the option whose letter and text a reply is most like for its choice.",
            "omnimedvqa/accuracy": "Takes the option whose text a reply is most like for its choice.",
        },
    ),
    (
        (*_TEXTS, *_CHOICES),
        {RELIANCE: "How much of the first metric's score is owed to the image. It is always measured."},
    ),
]
DESCRIPTIONS = {
    id_: Description(id_, METRICS[id_].heading, sentence, kinds, _BENCHMARKS.get(id_.partition("/")[0], ""))
    for kinds, sentences in _SENTENCES
    for id_, sentence in sentences.items()
}
