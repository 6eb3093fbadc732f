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
    from evaluator.running.places.machine import Machine
    from portal.client.api import Client
    from portal.doctor import machine_checks, portal_checks, runner_checks
    from portal.settings import Settings

    checks = machine_checks(Machine.examine(home() / "runner", hub := Hub(token=get_token())))
    checks |= portal_checks(folder, Settings.from_environment()) if folder else {}
    checks |= runner_checks(Client.require(portal), hub) if portal else {}
    has_failed = False
    for name, check in checks.items():
        try:
            print(f"ok      {name}: {check()}")
        except MedVQAError as error:
            print(f"FAILED  {name}: {error}")
            has_failed = True
    raise typer.Exit(int(has_failed))
