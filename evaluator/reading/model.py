"""The language model that reads what the rules cannot. It is asked each thing once, and never a reference."""

import hashlib
import os
import time
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from evaluator.errors import Failed, MedVQAError, Reason
from evaluator.reading.passages import Passage
from evaluator.scoring_folders import Journal, current_folders

if TYPE_CHECKING:
    from evaluator.reading.t5 import T5

REPO, COMMIT = "google/flan-t5-base", "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2"
_CHECKSUMS = {
    "model.safetensors": "1dfb70afdcedceb9f9fae2f9b68e004ad934361fb35b9b2bd50b45ea90790fc8",
    "tokenizer.json": "fe2ebbbbde2985be723e0ce18217853e4020c5e9d35bd07be2c27ab9d3ead57a",
}
READINGS = "readings"
# The likelihoods of a decision are in this order. The last begins "It's impossible to say".
_OPTIONS = ("Yes", "No", "It")
_MOST_QUOTED_TOKENS = 20
_BATCH = 16
_FIX = (
    f"Run hf download {REPO} {' '.join(_CHECKSUMS)} --revision {COMMIT} --local-dir FOLDER on any machine, "
    "and set MEDVQA_READER to that folder."
)


class Unfinished(MedVQAError):
    """The turn is over. What has been read is kept, so the next turn goes on from there."""


class Request(NamedTuple):
    """A decision is answered with the likelihoods of yes, no and neither. A quotation, with its span."""

    wanted: Literal["decision", "quotation"]
    passage: Passage

    @property
    def prompt(self) -> str:
        """In the wording of tasks that the model was tuned on."""
        question, text = self.passage.question, self.passage.text
        if self.wanted == "quotation":
            return f"{text}\n\nAnswer this question based on the article: {question}"
        return (
            f'{text}\n\nBased on the paragraph above can we conclude that "{question.rstrip("?")}"?\n\n'
            "OPTIONS:\n- Yes\n- It's impossible to say\n- No"
        )

    @property
    def key(self) -> str:
        return hashlib.sha256(self.prompt.encode(errors="replace")).hexdigest()[:32]


def ask(requests: Iterable[Request]) -> dict[Request, Any]:
    folders, keys = current_folders(), {request: request.key for request in requests}
    if not keys:
        return {}
    journal = Journal(folders.lasting / READINGS / COMMIT[:12])
    new = list({key: request for request, key in keys.items() if key not in journal.records}.values())
    done, started = len(keys) - len(new), time.monotonic()
    for batch in _batches(new):
        if folders.turn_seconds is not None and time.monotonic() >= started + folders.turn_seconds:
            raise Unfinished
        folders.report("Reading replies", done, len(keys))
        for request, answer in zip(batch, _answers(batch), strict=True):
            journal.add(keys[request], answer)
        done += len(batch)
    return {request: journal.records[key] for request, key in keys.items()}


def model_folder() -> Path:
    """That of MEDVQA_READER, or else the Hub's cache, which is filled the first time."""
    chosen = os.environ.get("MEDVQA_READER")
    folder = Path(chosen).expanduser() if chosen else _download()
    for name, checksum in _CHECKSUMS.items():
        try:
            with (folder / name).open("rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise _unavailable(f"{folder / name} cannot be opened ({error.strerror}).") from None
        if found != checksum:
            raise _unavailable(f"{folder / name} is not the file of {REPO}.")
    return folder


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        # The model is public, so a token that has run out must not stand in the way.
        paths = [hf_hub_download(REPO, name, revision=COMMIT, token=False) for name in _CHECKSUMS]
    except Exception as error:
        raise _unavailable(f"{REPO} (1 GB) cannot be downloaded ({type(error).__name__}).") from None
    return Path(paths[0]).parent


def _unavailable(cause: str) -> Failed:
    return Failed(Reason.READER_UNAVAILABLE, f"{cause} {_FIX}")


@cache
def _model() -> "T5":
    from evaluator.reading.t5 import T5

    return T5(model_folder())


def _batches(requests: Sequence[Request]) -> list[list[Request]]:
    """Prompts of one length need least padding."""
    batches = []
    for wanted in ("decision", "quotation"):
        alike = [request for request in requests if request.wanted == wanted]
        alike.sort(key=lambda request: (len(request.prompt), request.prompt))
        batches += [alike[start : start + _BATCH] for start in range(0, len(alike), _BATCH)]
    return batches


def _answers(batch: Sequence[Request]) -> Sequence[Sequence[float]]:
    prompts = [request.prompt for request in batch]
    if batch[0].wanted == "quotation":
        return _model().quote(prompts, [request.passage.text for request in batch], _MOST_QUOTED_TOKENS)
    return [[round(float(share), 3) for share in shares] for shares in _model().weigh(prompts, _OPTIONS)]
