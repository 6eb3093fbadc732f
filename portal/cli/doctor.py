from pathlib import Path
from typing import Annotated

import typer


def doctor(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Also check its portal's set-up.")
    ] = None,
    portal: Annotated[str, typer.Option(help="Also check this machine as that portal's runner.")] = "",
) -> None:
    """Check this machine, and give the fix for each failure."""
    from huggingface_hub import get_token

    from evaluator.errors import MedVQAError
    from evaluator.hub import Hub
    from evaluator.paths import home
    from evaluator.running.machine import Machine
    from portal import checkup
    from portal.remote.client import Client
    from portal.settings import Settings

    checks = checkup.of_machine(Machine.examine(home() / "runner", hub := Hub(token=get_token())))
    checks |= checkup.of_portal(folder, Settings.from_environment()) if folder else {}
    checks |= checkup.of_runner(Client.require(portal), hub) if portal else {}
    has_failed = False
    for name, check in checks.items():
        try:
            print(f"ok      {name}: {check()}")
        except MedVQAError as error:
            print(f"FAILED  {name}: {error}")
            has_failed = True
    raise typer.Exit(int(has_failed))
