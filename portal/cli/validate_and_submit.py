import sys
from typing import Annotated

import typer

from portal.cli.options import Again, AnyCompetition, PortalUrl, RepoId, Revision, TaskNumber, Timeout, Wait


def validate_and_submit(
    task: TaskNumber,
    repo_id: RepoId,
    competition: AnyCompetition = "",
    portal: PortalUrl = "",
    revision: Revision = "",
    timeout: Timeout = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Change the repo without asking.")] = False,
    again: Again = False,
    wait: Wait = False,
) -> None:
    """Validate, share the repo with the organizers, and submit."""
    from evaluator.errors import InputError
    from evaluator.sharing import hub_errors, hub_user, plan_sharing
    from portal.cli.asking import is_agreed, submit_or_ask
    from portal.cli.evaluation import find_repo, validate_repo
    from portal.cli.evaluation_report import print_evaluation
    from portal.cli.following import acknowledge
    from portal.client.api import Client

    # What could stop the submission is tried before the long rehearsal.
    client, owner = Client.require(portal), hub_user()
    user = client.me().name
    if user.lower() != owner.lower():
        raise InputError(f"Your key is {user}'s, but your Hub token is {owner}'s. Use one account for both.")
    target, _, folders = find_repo(repo_id, revision, owner)
    offer = client.offer_for(competition, task)
    account = offer.hub_account
    plan_sharing(target, account, folders.get(target))

    result = validate_repo(
        competition, client, task, repo_id, revision=revision, timeout=timeout, owner=owner
    )
    print_evaluation(result, as_json=False)
    steps = plan_sharing(target, account, folders.get(target))
    last = f"submit it for task {task} of {offer.config.name}, at {client.url}"
    print("This will:", *(step.text for step in steps), last, sep="\n  - ", flush=True)
    if not yes and not is_agreed("Go on?", sys.stdout):
        raise InputError("Nothing was changed. Pass --yes to go on without being asked.")
    with hub_errors():
        for step in steps:
            step.do()
    receipt = submit_or_ask(client, task, target, "" if folders else result.commit or "", again=again)
    acknowledge(client, receipt, wait=wait)
