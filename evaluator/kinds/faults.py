"""The kinds of invalid output. Of a hidden run, a team is told the kind and nothing else."""

from enum import StrEnum

from evaluator.errors import Failed, Failure, Reason


class Fault(StrEnum):
    """A script can choose its fault, so each one that is added lets a little more of the hidden rows out."""

    NOT_A_FILE = "The output cannot be read: write regular files and folders, not links."
    NOT_JSON = "The output is not JSON: write the file once, with json.dump, and close it."
    NO_LIST = 'There is no list of predictions: write {"predictions": [...]}.'
    BAD_ENTRY = 'A prediction is incomplete: make each an object with "index" and "answer".'
    UNKNOWN_INDEX = 'An index belongs to no row: copy each row\'s "index" as it is.'
    INDEX_TWICE = 'An index appears twice: give each row one prediction, under its own "index".'
    ROWS_MISSING = (
        "Rows are missing: answer every row, however many there are, even where an image or a question "
        "repeats or your model fails."
    )
    UNMATCHED = 'A prediction fits no row: keep each row\'s "img_id" and "question" in its prediction.'
    NOT_TEXT = "An answer is not text: write a string where your model gives None, NaN or anything else."
    TOO_LONG = "A text is too long: cut each answer and explanation to the task's limit of characters."
    QUESTION_COUNT = "A row has no question or too many: give at least one, and at most the task's limit."
    BAD_EXPLANATION = 'An explanation is missing or not text: give each prediction an "explanation" string.'
    BAD_CONFIDENCE = "A confidence is not valid: give a number from 0 to 1, never NaN, or leave it out."
    BAD_EVIDENCE = (
        "Evidence is not valid: give a short list of boxes as [x1, y1, x2, y2], or of masks and heatmaps as "
        "PNG files in the script's folder."
    )
    IMAGES_MISSING = "Images are missing: write every image of every prompt, however many prompts there are."
    IMAGES_UNEXPECTED = "An image belongs to no prompt: keep only the wanted images in the folder."
    IMAGE_DAMAGED = "An image does not decode: save each as a whole PNG file."
    IMAGE_SHAPE = "An image is too small or too narrow: generate all at one ordinary size."

    def failed(self, detail: str) -> Failed:
        """The sentence ends the detail, so it passes through every process and runner on the way."""
        return Failed(Reason.OUTPUT_INVALID, f"{detail} {self}")


class BadValue(ValueError):
    """What is wrong with one prediction, in words that follow its place."""

    def __init__(self, fault: Fault, words: str) -> None:
        super().__init__(words)
        self.fault = fault


def fault_of(failure: Failure) -> Fault | None:
    """One of the list, whatever else the detail holds and whoever wrote it."""
    if failure.reason != Reason.OUTPUT_INVALID:
        return None
    return next((fault for fault in Fault if failure.detail.endswith(fault)), None)
