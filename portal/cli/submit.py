import sys
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from portal.cli.options import AnyCompetition, AsJson, PortalUrl, Revision, TaskNumber, Wait


def submit(
    task: TaskNumber,
    repo_id: Annotated[str, Option("--repo_id", help="A Hub repo that the organizers can read.")] = "",
    predictions: Annotated[Path | None, Option(help="A run file instead, where the task takes one.")] = None,
    competition: AnyCompetition = "",
    portal: PortalUrl = "",
    revision: Revision = "",
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Submit a repo as it is, or a run file."""
    if bool(repo_id) == bool(predictions):
        raise BadParameter("give either --repo_id or --predictions.")
    if Path(repo_id).name and "/" not in repo_id and Path(repo_id).is_dir():
        raise BadParameter(f"{repo_id} is a folder. `medvqa validate_and_submit` uploads and submits one.")
    from portal.cli.following import acknowledge
    from portal.client.api import Client

    client = Client.require(portal)
    name = client.offer_for(competition, task).config.name
    print(f"Submitting for task {task} of {name}, at {client.url}.", file=sys.stderr)
    if predictions:
        reply = client.request(
            "POST",
            f"/tasks/{task}/run-files",
            params={"name": predictions.name},
            content=predictions.read_bytes(),
        )
    else:
        reply = client.request(
            "POST", "/submissions", json={"task": task, "repo": repo_id, "revision": revision}
        )
    acknowledge(client, client.parse(reply), wait=wait, as_json=as_json)
