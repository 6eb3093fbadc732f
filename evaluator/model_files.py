"""Which of a Hub repo's files make up its model."""

import re
from dataclasses import replace

from evaluator.repos import Repo

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
_SETTINGS = re.compile(r"(?!requirements\.txt$)[^/]+\.(json|jinja|txt|model|tiktoken)")
_CODE = re.compile(r".+\.py|requirements\.txt")
# In the order in which transformers and peft prefer them.
_WEIGHTS = (
    re.compile(r"(adapter_)?model[^/]*\.safetensors"),
    re.compile(r"(adapter|pytorch)_model[^/]*\.bin"),
)


def weights_of(repo: Repo) -> Repo:
    """In one format. Many repos hold the same weights in several."""
    formats = ([file for file in repo.files if pattern.fullmatch(file.path)] for pattern in _WEIGHTS)
    return replace(repo, files=tuple(next(filter(None, formats), ())))


def only_model(repo: Repo, *, with_code: bool) -> Repo:
    """Without its code, nothing in the repo can be imported or installed."""
    others = [
        file
        for file in repo.files
        if _SETTINGS.fullmatch(file.path) or (with_code and _CODE.fullmatch(file.path))
    ]
    return replace(repo, files=(*others, *weights_of(repo).files))
