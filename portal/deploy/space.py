"""Putting a challenge on a Space. The Space gets the code alone, and a private data set the rest."""

import json
import os
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.limits import MB
from evaluator.metrics.judging.judge import Judge
from evaluator.running.environments.indexes import torch_index
from evaluator.sharing import Step, hub_errors
from portal.backup.challenge import FOR_RUNNERS, challenge_files, gather_for_runners, put_challenge
from portal.backup.storage import HUB_PREFIX, HubStorage
from portal.deploy.tokens import (
    STORAGE_ACCOUNT,
    STORAGE_TOKEN,
    check_challenge_token,
    check_storage_token,
    how_to_get_storage_token,
)
from portal.distribution import VISION_REQUIREMENTS, source_files
from portal.endpoints.settings import key_variables
from portal.hosting import check_hosting
from portal.settings import Settings

# A Space's disk has 50 GB, and every restart downloads the challenge again.
_MOST_BYTES = 20_000 * MB
_CPU_TORCH = "torch==2.13.0+cpu"


@dataclass(frozen=True)
class Deployment:
    steps: list[Step]
    media_on_runners: bool
    is_hosted: bool


def plan_deployment(
    challenge: Challenge,
    space: str,
    *,
    storage: str,
    organizers: Sequence[str],
    media_on_runners: bool | None,
    overwrite: bool = False,
    tokens: Mapping[str, str],
    own_token: str,
    ask: Callable[[str], str],
    hosting: Settings | None,
) -> Deployment:
    """It only reads. `tokens` are the Space's secrets that were given; the others stay as they are.

    `ask` gets the storage's token from the organizer, who can make it only once the data set exists.
    """
    challenge.require_a_ready_task()
    api, steps = HfApi(token=own_token), []
    with hub_errors():
        user = api.whoami()
        try:
            variables: Mapping[str, str] = {k: v.value for k, v in api.get_space_variables(space).items()}
            has_space = True
        except errors.RepositoryNotFoundError:
            variables, has_space = {}, False
        known = variables.get("MEDVQA_STORAGE", "").removeprefix(HUB_PREFIX)
        if (
            has_space
            and not known
            and (names := _names(api, space)) >= {"app.py"}
            and "portal/server.py" not in names
        ):
            raise InputError(f"{space} holds another app. Choose a new name, or delete its app.py first.")
        if known and storage and known != storage:
            raise InputError(f"{space} keeps its data in {known}, and would start empty on {storage}.")
        storage = storage or known or f"{space}-data"
        if api.repo_exists(storage, repo_type="dataset"):
            HubStorage(storage, api).head()
        elif known:
            raise InputError(f"{space} keeps its data in {known}, which is gone or not yours to read.")
        else:
            create = partial(api.create_repo, storage, repo_type="dataset", private=True)
            steps.append(Step(f"create the private data set {storage}", create))
    if not has_space:
        # First, since the Hub refuses it without a paid plan.
        create = partial(api.create_repo, space, repo_type="space", space_sdk="gradio", private=False)
        steps.insert(0, Step(f"create the public Space {space}", create))
    if STORAGE_TOKEN in tokens or STORAGE_ACCOUNT not in variables:
        keep = partial(_set_storage_token, api, space, storage, tokens.get(STORAGE_TOKEN), ask)
        steps.append(
            Step(f"check a token for {storage} alone, and set it as the secret {STORAGE_TOKEN}", keep)
        )
    if "HF_TOKEN" in tokens:
        check = partial(check_challenge_token, tokens["HF_TOKEN"], storage)
        steps.append(Step("check MEDVQA_CHALLENGE_TOKEN", check))
    own = _hosting_variables(hosting, variables)
    # The choice is remembered, so that a forgotten flag cannot upload a hospital's scans.
    where = {None: variables.get("MEDVQA_MEDIA", "space"), True: "runners", False: "space"}[media_on_runners]
    hidden_media = where == "space"
    files = challenge_files(challenge, hidden_media=hidden_media)
    is_hosted = bool((dict(variables) | own).get("MEDVQA_HOSTED"))
    if is_hosted and not hidden_media:
        raise InputError("A Space that rents machines sends them the media. Pass --media_on_space.")
    # Its own worker keeps a second copy of the inputs.
    size = sum(path.stat().st_size for path in files.values())
    if size * (1 + is_hosted) > _MOST_BYTES:
        raise InputError(
            f"The challenge has {size / MB:,.0f} MB, too much for a Space. Pass --media_on_runners."
        )
    if not hidden_media:
        text = f"link the media for the runners' --media into {challenge.folder / FOR_RUNNERS}"
        steps.append(Step(text, partial(gather_for_runners, challenge)))
    what = "with its answers" if hidden_media else "with its answers but no hidden media"
    upload = partial(put_challenge, HubStorage(storage, api), files, overwrite=overwrite)
    steps.append(Step(f"upload the challenge ({size / MB:,.1f} MB), {what}, to {storage}", upload))
    first = {} if known else {"MEDVQA_SESSION_SECRET": secrets.token_hex(32)}
    variables_of_judges = (
        j.endpoint.key_variable for t in challenge.config.tasks for _, j in t.variants(Judge)
    )
    keys = {name: os.environ[name] for name in (*variables_of_judges, *key_variables()) if os.getenv(name)}
    for name, value in (first | keys | dict(tokens)).items():
        if name != STORAGE_TOKEN:
            steps.append(Step(f"set the secret {name}", partial(api.add_space_secret, space, name, value)))
    chosen = ",".join(organizers) or variables.get("MEDVQA_ORGANIZERS") or user["name"]
    for name, value in {
        "MEDVQA_ORGANIZERS": chosen,
        "MEDVQA_MEDIA": where,
        "MEDVQA_STORAGE": HUB_PREFIX + storage,
        **own,
    }.items():
        if variables.get(name, "") != value:
            steps.append(
                Step(
                    f"set {name} to {value or 'nothing'}", partial(api.add_space_variable, space, name, value)
                )
            )
    steps.append(Step(f"upload the portal's code to {space}", partial(_upload_code, api, space, challenge)))
    if has_space:
        # The code may be the same as before, and the challenge is read at start-up.
        steps.append(Step("restart the Space", partial(api.restart_space, space)))
    return Deployment(steps, not hidden_media, is_hosted)


def _set_storage_token(
    api: HfApi, space: str, storage: str, token: str | None, ask: Callable[[str], str]
) -> None:
    token = token or ask(how_to_get_storage_token(storage))
    account = check_storage_token(token, storage, space)
    api.add_space_secret(space, STORAGE_TOKEN, token)
    api.add_space_variable(space, STORAGE_ACCOUNT, account)


def _hosting_variables(hosting: Settings | None, before: Mapping[str, str]) -> dict[str, str]:
    if hosting is None:
        return {}
    if hosting.hosted == "none":
        return {"MEDVQA_HOSTED": ""}
    flavor = hosting.hosted or before.get("MEDVQA_HOSTED", "")
    budget = hosting.hosted_budget_usd or float(before.get("MEDVQA_HOSTED_BUDGET_USD", 0))
    if hosting.hosted_token or not before.get("MEDVQA_HOSTED"):
        check_hosting(hosting.with_hosting(flavor, budget))
    payer = {"MEDVQA_HOSTED_NAMESPACE": hosting.hosted_namespace} if hosting.hosted_namespace else {}
    return {"MEDVQA_HOSTED": flavor, "MEDVQA_HOSTED_BUDGET_USD": f"{budget:g}", **payer}


def _upload_code(api: HfApi, space: str, challenge: Challenge) -> None:
    files = {name: path.read_bytes() for name, path in source_files().items()}
    front = files["README.md"].decode().split("---\n")[1]
    front = re.sub(r"(?m)^title: .*", lambda _: f"title: {json.dumps(challenge.config.name[:100])}", front)
    files["README.md"] = (
        f"---\n{front}---\n\nMade by `medvqa deploy`, which overwrites these files.\n".encode()
    )
    reads = {metric.reads for task in challenge.ready_tasks for metric in task.scorers}
    if reads & {"encoder", "inception"} or any(
        "bertscore" in task.metric_ids for task in challenge.ready_tasks
    ):
        # A bare torch would bring gigabytes of CUDA, for which a Space has neither use nor room.
        lines = [f"--extra-index-url {torch_index('cpu')}", _CPU_TORCH, *VISION_REQUIREMENTS]
        files["requirements.txt"] += "".join(f"{line}\n" for line in lines).encode()
    # What the organizers' own metrics import.
    for path in {
        p for t in challenge.ready_tasks for table in t.metric_tables for p in table.files(challenge.folder)
    }:
        files["requirements.txt"] += (
            path.read_text("utf-8-sig").encode() + b"\n" if path.name == "requirements.txt" else b""
        )
    old = _names(api, space)
    gone = [
        name
        for name in sorted(old - files.keys())
        if name.startswith(("evaluator/", "portal/", "templates/"))
    ]
    changes: list[CommitOperationAdd | CommitOperationDelete] = [
        *map(CommitOperationDelete, gone),
        *(CommitOperationAdd(name, files[name]) for name in files),
    ]
    api.create_commit(space, changes, repo_type="space", commit_message="Deploy")


def _names(api: HfApi, space: str) -> set[str]:
    return {file.rfilename for file in api.space_info(space).siblings or ()}
