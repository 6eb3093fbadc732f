"""Sends a script's downloads of its own repo, and of shared models, to the pinned commit.

The rehearsal is online, where the Hub would answer with its newest commit, or refuse for want of a token.
"""

from __future__ import annotations

import functools
import glob
import json
import os
import re
import sys
from collections.abc import Callable
from typing import Any

_PINS = {name.lower(): (name, commit) for name, commit in json.loads(os.getenv("MEDVQA_PINS", "{}")).items()}
# In a rerun: the commit of each model that the first run loaded.
_EARLIER = json.loads(os.getenv("MEDVQA_REVISIONS", "{}"))


def _resolving(api: Any) -> Any:
    """Newer loaders ask which commit a branch is at, and then read the cache without a download."""
    if resolve := getattr(api, "resolve_revision", None):

        def wrapper(self: Any, repo_id: str, **options: Any) -> Any:
            if options.get("repo_type") not in (None, "model"):
                return resolve(self, repo_id, **options)
            if repo_id.lower() in _PINS:
                return resolve(self, repo_id, **options | {"revision": _PINS[repo_id.lower()][1]})
            found = resolve(self, repo_id, **options | _earlier(repo_id))
            _note(repo_id, found.resolved)
            return found

        api.resolve_revision = wrapper
    return api


def _earlier(repo_id: str) -> dict[str, str]:
    # A script that loaded several commits of one repo has named them itself.
    return {"revision": _EARLIER[repo_id]} if "," not in _EARLIER.get(repo_id, ",") else {}


def _pinned(download: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(download)
    def wrapper(repo_id: str, *args: Any, **options: Any) -> Any:
        if options.get("repo_type") not in (None, "model"):
            return download(repo_id, *args, **options)
        if repo_id.lower() not in _PINS:
            options |= _earlier(repo_id)
            # A path in a folder of the script's own does not name the commit.
            if options.get("local_dir") and os.getenv("HF_HUB_OFFLINE") != "1":
                info = __import__("huggingface_hub").model_info(repo_id, revision=options.get("revision"))
                _note(repo_id, info.sha)
            return _noted(download(repo_id, *args, **options))
        name, commit = _PINS[repo_id.lower()]
        local_dir = options.pop("local_dir", None)
        options.update(revision=commit, local_files_only=True, force_download=False, cache_dir=None)
        found = download(name, *args, **options)
        return _link_into(local_dir, found, commit) if local_dir else found

    return wrapper


def _pinned_at_home(download: Callable[..., Any]) -> Callable[..., Any]:
    """Also in the module that defines it, where `HfApi` and the `hf` command take it from."""
    pinned = _pinned(download)
    setattr(sys.modules[download.__module__], download.__name__, pinned)
    return pinned


def _noted(found: Any) -> Any:
    if model := re.search(r"/models--([^/]+)/snapshots/([0-9a-f]{40})", str(found)):
        _note(model[1].replace("--", "/"), model[2])
    return found


def _note(repo_id: str, commit: str) -> None:
    """Tell the runner which commit of which model was loaded."""
    with open(os.environ["MEDVQA_LOADED"], "a") as loaded:
        loaded.write(f"{repo_id} {commit}\n")


def _link_into(local_dir: str, found: str, commit: str) -> str:
    snapshot = found[: found.index(commit) + len(commit)]
    inside = [os.path.join(folder, name) for folder, _, names in os.walk(found) for name in names]
    for path in inside or [found]:
        link = os.path.join(local_dir, os.path.relpath(path, snapshot))
        os.makedirs(os.path.dirname(link), exist_ok=True)
        if not os.path.lexists(link):
            os.symlink(path, link)
    return os.path.abspath(os.path.join(local_dir, os.path.relpath(found, snapshot)))


def _guessing_offline(guess: Callable[..., Any]) -> Callable[..., Any]:
    """diffusers asks the Hub which file holds a LoRA's weights, and offline refuses to guess."""

    def wrapper(name: Any, file_extension: str = ".safetensors", **options: Any) -> Any:
        if os.getenv("HF_HUB_OFFLINE") != "1":
            return guess(name, file_extension, **options)
        # The rehearsal has fetched the file that was guessed then.
        cached = os.path.join(os.environ["HF_HUB_CACHE"], f"models--{str(name).replace('/', '--')}")
        folders = glob.glob(os.path.join(glob.escape(cached), "snapshots", "*"))
        sys.modules[guess.__module__].HF_HUB_OFFLINE = False  # type: ignore[attr-defined]
        return guess(name if os.path.exists(name) or not folders else folders[0], file_extension)

    return wrapper


PATCHES = (
    {
        "huggingface_hub.hf_api": ("HfApi", _resolving),
        "huggingface_hub.file_download": ("hf_hub_download", _pinned),
        "huggingface_hub": ("snapshot_download", _pinned_at_home),
        "diffusers.loaders.lora_base": ("_best_guess_weight_name", _guessing_offline),
    }
    if _PINS
    else {}
)
