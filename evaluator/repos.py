"""A repo at one commit: how it is named, what a folder holds of one, and what may be submitted."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote

from pathspec import GitIgnoreSpec

from evaluator.errors import Failed, Reason
from evaluator.limits import MB

REPO_ID = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}/[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
COMMIT = r"[0-9a-f]{40}"
DOI = r"10\.\d{4,9}/\S+"
# Each file is a call to the Hub, which rations them.
_MOST_FILES = 20_000
_PAGES_OF_A_REVISION = "tree", "blob", "resolve", "raw", "commit", "commits"
_NOT_PART_OF_A_REPO = (".git", ".cache", "__pycache__", ".env*", ".ipynb_checkpoints", ".DS_Store")


@dataclass(frozen=True)
class RepoFile:
    path: str
    # Mirrors may give neither a size nor a content id.
    size: int | None
    content_id: str | None
    # Of a file that is kept outside git.
    sha256: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Card:
    """What the Hub says of a repo beside its files."""

    # Whether anyone can download it.
    is_open: bool = True
    parameters: int | None = None
    licence: str = ""
    base_models: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()


@dataclass(frozen=True)
class Repo:
    repo_id: str
    commit: str
    files: tuple[RepoFile, ...]
    # Of a folder, when its newest file was saved.
    committed_at: datetime | None = field(default=None, compare=False)
    card: Card = field(default=Card(), compare=False)

    @property
    def size(self) -> int:
        return sum(file.size or 0 for file in self.files)


def parse_repo(text: str, revision: str = "", endpoint: str | None = None) -> tuple[str, str | None]:
    """The repo ID and revision in a typed ID or a pasted URL. A typed revision wins over the URL's."""
    typed = text.strip().replace("hf://", "hf.co/", 1)
    if re.fullmatch(rf"(doi:\s*|(https?://)?(dx\.)?doi\.org/)?{DOI}", typed, re.IGNORECASE):
        raise Failed(
            Reason.BAD_REPO, "That is a DOI. Open it, and give the address of the repo that it leads to."
        )
    parts, in_url = typed.rstrip("/").split("/"), None
    other_hub = (endpoint or os.getenv("HF_ENDPOINT") or "hf.co").split("://")[-1].partition("/")[0]
    hosts = {"huggingface.co", "www.huggingface.co", "hf.co", other_hub.lower()}
    if "://" in typed or parts[0].lower() in hosts:
        host, _, path = re.sub(r"^\w+://|[?#].*", "", typed).partition("/")
        if host.lower() not in hosts:
            raise Failed(
                Reason.BAD_REPO, f"The link is to {host[:100]!r}. Only repos on the Hugging Face Hub are run."
            )
        parts = [unquote(part) for part in path.strip("/").split("/")]
        if parts[0] in ("datasets", "spaces"):
            raise Failed(Reason.BAD_REPO, f"The link is to one of the Hub's {parts[0]}; submit a model repo.")
        in_url = _revision_in(parts[2:])
        parts = parts[:2]
    repo_id = "/".join(parts).removesuffix(".git")
    if not re.fullmatch(REPO_ID, repo_id) or ".." in repo_id or "--" in repo_id:
        raise Failed(Reason.BAD_REPO, f"{text[:100]!r} is neither owner/name nor a link to a model.")
    chosen = revision.strip() or in_url
    if chosen and (not re.fullmatch(r"\w[\w./+-]{0,199}", chosen) or ".." in chosen):
        raise Failed(Reason.REVISION_NOT_FOUND, f"{chosen[:100]!r} is not a branch, tag or commit.")
    return repo_id, chosen


def _revision_in(path: list[str]) -> str | None:
    """The revision that a link names. `path` is what follows the repo's ID."""
    match path:
        case ["discussions", number, *_] if number.isdecimal():
            return f"refs/pr/{number}"
        case [page, "refs", kind, name, *_] if page in _PAGES_OF_A_REVISION:
            return f"refs/{kind}/{name}"
        case [page, revision, *_] if page in _PAGES_OF_A_REVISION:
            return revision
    return None


def describe_folder(repo_id: str, folder: Path, revision: str | None = None) -> Repo:
    own = folder / ".gitignore"
    lines = own.read_text("utf-8-sig", errors="replace").splitlines() if own.is_file() else []
    ignored = GitIgnoreSpec.from_lines([*lines, *_NOT_PART_OF_A_REPO])
    environments = {path.parent for path in folder.rglob("pyvenv.cfg")}
    files = []
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if ignored.match_file(name) or environments.intersection(path.parents) or not path.is_file():
            continue
        # A stranger's folder could link to the hidden answers.
        if not path.resolve().is_relative_to(folder.resolve()):
            raise Failed(
                Reason.BAD_REPO, f"{name} is a link that leads outside the folder. Copy the file in."
            )
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        files.append(RepoFile(name.as_posix(), path.stat().st_size, digest))
    commit = hashlib.sha256(repr(files).encode()).hexdigest()[:40]
    if revision not in (None, "main", commit):
        raise Failed(Reason.REVISION_NOT_FOUND, f"{repo_id} is a folder, whose only revision is {commit}.")
    saved = max(((folder / file.path).stat().st_mtime for file in files), default=0)
    return Repo(repo_id, commit, tuple(files), datetime.fromtimestamp(saved, UTC))


def check_submittable(repo: Repo, *, script: str | None, most_bytes: int, instead: str = "") -> None:
    """`script` is None where the repo needs none."""
    paths = [file.path for file in repo.files]
    if len(paths) > _MOST_FILES:
        raise Failed(Reason.REPO_TOO_LARGE, f"It has {len(paths):,} files, and the limit is {_MOST_FILES:,}.")
    if script and script not in paths and instead not in paths:
        near = [path for path in paths if path.lower().endswith(script)]
        found = f" There is {near[0]}: move or rename it." if near else ""
        raise Failed(Reason.SCRIPT_MISSING, f"{script} must be at the top of {repo.repo_id}.{found}")
    check_size(repo.size, most_bytes)


def check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise Failed(
            Reason.REPO_TOO_LARGE,
            f"It holds at least {size / MB:,.1f} MB and the limit is {most_bytes / MB:,.0f} MB. "
            "Remove checkpoints that the script does not load.",
        )
