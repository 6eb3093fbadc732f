import json
from typing import Annotated

from typer import Argument

from portal.cli.options import AsJson, PortalUrl, Wait

Number = Annotated[int | None, Argument(metavar="[SUBMISSION]", min=1, help="Its number; else the latest.")]


def status(
    submission: Number = None, portal: PortalUrl = "", wait: Wait = False, as_json: AsJson = False
) -> None:
    """List your team's submissions, or follow one."""
    from portal.cli.following import as_data, follow, summary
    from portal.client.api import Client

    client = Client.require(portal)
    found = [client.submission(submission)] if submission else client.submissions()
    if wait and found:
        follow(client, found[0].id, as_json=as_json)
    elif as_json:
        print(json.dumps({"submissions": list(map(as_data, found))}))
    else:
        print("\n".join(map(summary, found)) or "Your team has no submission yet.")


def logs(submission: Number = None, portal: PortalUrl = "") -> None:
    """Print the log of a submission's install and rehearsal."""
    from evaluator.errors import InputError
    from portal.client.api import Client

    client = Client.require(portal)
    found = [client.submission(submission)] if submission else client.submissions()
    if not found:
        raise InputError("Your team has no submission yet.")
    print(client.log(found[0].runs[-1]), end="")
