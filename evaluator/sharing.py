"""Sharing a participant's repo with the organizers, and with nobody else. It uses the participant's token."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx2
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors

from evaluator.errors import InputError, first_few
from evaluator.hub import API_SECONDS, own_words
from evaluator.repos import describe_folder


@dataclass(frozen=True)
class Step:
    text: str
    do: Callable[[], object]


def hub_user() -> str:
    with hub_errors():
        return str(HfApi().whoami()["name"])


def hub_owners() -> list[str]:
    """The user and their organizations, in lower case."""
    with hub_errors():
        user = HfApi().whoami()
    return [owner["name"].lower() for owner in (user, *user.get("orgs", ()))]


def plan_sharing(repo_id: str, account: str | None, folder: Path | None = None) -> list[Step]:
    """The gate comes before anything is uploaded or made public."""
    api, steps = HfApi(), []
    with hub_errors():
        try:
            info = api.model_info(repo_id, timeout=API_SECONDS)
            is_private, gate = bool(info.private), info.gated
            old = {file.rfilename for file in info.siblings or ()}
        except errors.RepositoryNotFoundError:
            if folder is None:
                raise
            is_private, gate, old = True, False, set()
            steps.append(Step(f"create {repo_id}, private", partial(api.create_repo, repo_id, private=True)))
    if account is None and (is_private or gate or folder):
        raise InputError(
            "The portal names no Hub account to grant access to, so it can read only repos that are open to "
            "all. Nothing was changed. Ask the organizers, or open the repo yourself and use `medvqa submit`."
        )
    if account and gate != "manual":
        text = f"gate {repo_id}, so that you approve each reader"
        steps.append(Step(text, partial(api.update_repo_settings, repo_id, gated="manual")))
    if folder:
        files = [file.path for file in describe_folder(repo_id, folder).files]
        text = f"upload {first_few(files, 20)} from {folder}"
        if gone := sorted(old - {*files, ".gitattributes"}):
            text += f", and DELETE what the folder lacks from {repo_id}: {first_few(gone, 20)}"
        steps.append(Step(text, partial(_upload, api, repo_id, folder, files, gone)))
    if is_private:
        text = f"make {repo_id} public: anyone sees its page and file names, but the files stay gated"
        steps.append(Step(text, partial(api.update_repo_settings, repo_id, visibility="public")))
    if account:
        steps.append(
            Step(f"grant {account}, the organizers' account, access", partial(_grant, api, repo_id, account))
        )
    return steps


def _upload(api: HfApi, repo_id: str, folder: Path, files: list[str], gone: list[str]) -> None:
    added = [CommitOperationAdd(name, folder / name) for name in files]
    deleted = [CommitOperationDelete(name) for name in gone]
    api.create_commit(repo_id, [*deleted, *added], commit_message="Upload for the challenge")


def _grant(api: HfApi, repo_id: str, account: str) -> None:
    try:
        api.grant_access(repo_id, account)
    except errors.HfHubHTTPError as error:
        # The account has access already. Were it anything else, the portal's check would say so.
        if error.response.status_code != 400:
            raise


@contextmanager
def hub_errors() -> Iterator[None]:
    try:
        yield
    except errors.LocalTokenNotFoundError:
        raise InputError("You are not signed in to the Hub. Run `hf auth login`, or set HF_TOKEN.") from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        fix = (
            " Check the repo's ID, and that your Hub token may write to it."
            if status in (401, 403, 404)
            else ""
        )
        raise InputError(f"{own_words(error)}{fix}") from None
    except httpx2.HTTPError as error:
        raise InputError(f"The Hub is not answering ({type(error).__name__}).") from None
