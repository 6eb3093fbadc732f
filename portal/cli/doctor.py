from pathlib import Path
from typing import Annotated

import typer

from portal.cli.options import BudgetUsd, Hosted


def doctor(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Also check its portal's set-up.")
    ] = None,
    portal: Annotated[str, typer.Option(help="Also check this machine as that portal's runner.")] = "",
    hosted: Hosted = "",
    budget_usd: BudgetUsd = None,
) -> None:
    """Check this machine, and give the fix for each failure."""
    from functools import partial

    from huggingface_hub import get_token

    from evaluator.errors import MedVQAError
    from evaluator.hub import Hub
    from evaluator.paths import home
    from evaluator.running.machine import Machine
    from portal.client.api import Client
    from portal.doctor import Advice, Check, machine_checks, needs_of, portal_checks, runner_checks
    from portal.hosting import check_hosting
    from portal.settings import Settings

    settings, hub = Settings.from_environment().with_hosting(hosted, budget_usd), Hub(token=get_token())
    client = Client.require(portal) if portal else None
    checks: dict[str, Check] = {"hosting": partial(check_hosting, settings)}
    if not settings.hosted:
        checks = machine_checks(Machine.examine(home() / "runner", hub), partial(needs_of, folder, client))
    checks |= portal_checks(folder, settings) if folder else {}
    checks |= runner_checks(client, hub) if client else {}
    has_failed = False
    for name, check in checks.items():
        try:
            print(f"ok      {name}: {check()}")
        except Advice as advice:
            print(f"warning {name}: {advice}")
        except MedVQAError as error:
            print(f"FAILED  {name}: {error}")
            has_failed = True
    raise typer.Exit(int(has_failed))
