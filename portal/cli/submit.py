import sys
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from portal.cli.options import Again, AnyCompetition, AsJson, PortalUrl, Revision, TaskNumber, Wait


def submit(
    task: TaskNumber,
    repo_id: Annotated[str, Option("--repo_id", help="A Hub repo that the organizers can read.")] = "",
    model: Annotated[str, Option(help="A Hub model instead, with no script, where the task takes one.")] = "",
    predictions: Annotated[Path | None, Option(help="A run file instead, where the task takes one.")] = None,
    competition: AnyCompetition = "",
    portal: PortalUrl = "",
    revision: Revision = "",
    again: Again = False,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Submit a repo as it is, a model, or a run file."""
    if sum(map(bool, (repo_id, model, predictions))) != 1:
        raise BadParameter("give either --repo_id, --model or --predictions.")
    if Path(repo_id).name and "/" not in repo_id and Path(repo_id).is_dir():
        raise BadParameter(f"{repo_id} is a folder. `medvqa validate_and_submit` uploads and submits one.")
    from portal.cli.asking import submit_or_ask
    from portal.cli.following import acknowledge
    from portal.client.api import Client

    client = Client.require(portal)
    name = client.offer_for(competition, task).config.name
    print(f"Submitting for task {task} of {name}, at {client.url}.", file=sys.stderr)
    if predictions:
        receipt = client.submit_file(task, predictions)
    else:
        receipt = submit_or_ask(client, task, repo_id or model, revision, again=again, as_model=bool(model))
    acknowledge(client, receipt, wait=wait, as_json=as_json)
