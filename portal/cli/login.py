import getpass
import os
import sys

from portal.cli.options import PortalUrl


def login(portal: PortalUrl = "") -> None:
    """Store a key from the portal's Submit tab."""
    from evaluator.errors import InputError
    from portal.client.api import Client

    url = Client.require(portal).url
    # Not a flag, which would leave it in the shell's history.
    prompt = f"Make a key on the Submit tab of {url}, and paste it here: "
    key = os.environ.get("MEDVQA_KEY") or (
        getpass.getpass(prompt) if sys.stdin.isatty() else sys.stdin.readline()
    )
    if not key.strip() or not (client := Client.find(url, key)):
        raise InputError(f"No key was given. Make one on the Submit tab of {url}.")
    name = client.me().name
    client.remember()
    print(f"Logged in to {url} as {name}.")
