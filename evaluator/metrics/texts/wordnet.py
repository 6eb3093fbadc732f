"""WordNet 3.0 through NLTK's reader, from Debian's package or NLTK's own download."""

import io
import os
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import nltk
from nltk.corpus.reader.wordnet import WordNetCorpusReader

from evaluator.errors import InputError
from evaluator.messages import Message, OnServer

_DEBIAN = "/usr/share/wordnet"
_LEXICOGRAPHER_FILES = 45
_FIX = Message(
    "METEOR needs WordNet 3.0. ",
    OnServer(
        "Install it with `sudo apt-get install wordnet-base` or `python -m nltk.downloader wordnet`, "
        "or set MEDVQA_WORDNET to its folder."
    ),
)


class _Reader(WordNetCorpusReader):  # type: ignore[misc]
    def open(self, file: str) -> Any:
        # Debian leaves out this list of categories. Synonyms do not depend on their names.
        if file == "lexnames":
            return io.StringIO("".join(f"{n} category{n} 0\n" for n in range(_LEXICOGRAPHER_FILES)))
        return super().open(file)

    def map_wn(self, version: str = "wordnet") -> None:
        """Only other languages need the map between versions, which takes seconds to build."""


@cache
def load_wordnet() -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            reader = _Reader(_find(), None)
    except (LookupError, OSError):
        raise InputError(_FIX) from None
    if reader.get_version() != "3.0":
        raise InputError(f"This WordNet is version {reader.get_version()}. ", _FIX)
    return reader


def _find() -> Any:
    folder = os.environ.get("MEDVQA_WORDNET") or (_DEBIAN if Path(_DEBIAN, "data.noun").exists() else None)
    if folder is None:
        return nltk.data.find("corpora/wordnet.zip/wordnet/")
    # NLTK reads only under the folders that it has been told of.
    nltk.data.path.append(folder)
    return folder
