import os
import re
import sys
from getpass import getpass
from typing import Annotated

from typer import BadParameter, Option

from portal.cli.options import BudgetUsd, Folder, Hosted


def deploy(
    folder: Folder,
    space: Annotated[str, Option(help="The Space, as owner/name.")],
    storage: Annotated[str, Option(help="Its private data set; else <space>-data.")] = "",
    organizers: Annotated[str, Option(help="Hub user names, separated by commas; at first, you.")] = "",
    media_on_runners: Annotated[
        bool | None,
        Option("--media_on_runners/--media_on_space", help="Where the hidden media are; else as before."),
    ] = None,
    hosted: Hosted = "",
    budget_usd: BudgetUsd = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace what has been set up in Admin.")] = False,
    dry_run: Annotated[bool, Option("--dry_run", help="List the steps, and change nothing.")] = False,
) -> None:
    """Put a challenge on a Hugging Face Space, or update it there."""
    from huggingface_hub import get_token

    from evaluator.challenge.folder import Challenge
    from evaluator.errors import InputError
    from evaluator.repos import REPO_ID
    from evaluator.sharing import hub_errors
    from portal.client.api import address_of
    from portal.deploy.space import plan_deployment
    from portal.settings import Settings

    if not all(re.fullmatch(REPO_ID, name) for name in (space, storage or space)):
        raise BadParameter("--space and --storage take owner/name.")
    token = get_token()
    if not token:
        raise InputError(
            "You are not signed in to the Hub. Run `hf auth login`, with a token that may write."
        )
    secrets = {"HF_TOKEN": "MEDVQA_CHALLENGE_TOKEN", "MEDVQA_STORAGE_TOKEN": "MEDVQA_STORAGE_TOKEN"}
    settings = Settings.from_environment().with_hosting(hosted, budget_usd)
    is_about_hosting = settings.hosted or settings.hosted_budget_usd or settings.hosted_token
    secrets |= {"MEDVQA_HOSTED_TOKEN": "MEDVQA_HOSTED_TOKEN"}
    tokens = {secret: os.environ[name] for secret, name in secrets.items() if os.environ.get(name)}
    plan = plan_deployment(
        Challenge(folder),
        space,
        storage=storage,
        organizers=organizers.replace(",", " ").split(),
        media_on_runners=media_on_runners,
        overwrite=overwrite,
        tokens=tokens,
        own_token=token,
        ask=_ask,
        hosting=settings if is_about_hosting else None,
    )
    print("This would:" if dry_run else "Steps:")
    for step in plan.steps:
        print(f"  - {step.text}", flush=True)
        if not dry_run:
            with hub_errors():
                step.do()
    if "HF_TOKEN" not in tokens:
        print(
            "MEDVQA_CHALLENGE_TOKEN is not set. Unless the Space has it from before, it cannot read gated "
            "repos."
        )
    url = address_of(f"huggingface.co/spaces/{space}")
    if plan.is_hosted:
        print(f"Once it is built, sign in at {url}. It rents a machine for each job.")
        return
    media = " --media FOLDER" if plan.media_on_runners else ""
    print(
        f"Once it is built, sign in at {url} and make a runner's key under Admin → Queue. On the GPU "
        "machine:",
        f"pip install {url}/api/v1/medvqa-portal.zip",
        f"MEDVQA_KEY=<that key> HF_TOKEN=<the challenge's token> medvqa runner --portal {url}{media}",
        sep="\n  ",
    )


def _ask(how: str) -> str:
    from evaluator.errors import InputError

    if not sys.stdin.isatty() or not (token := getpass(f"{how}\nPaste it here: ").strip()):
        raise InputError(f"{how} Set MEDVQA_STORAGE_TOKEN to it, and deploy again.")
    return token
