from pathlib import Path
from typing import Annotated

from typer import Option

from portal.cli.options import DataDir, MaybeFolder, Out, PortalUrl


def export(
    folder: MaybeFolder = None,
    out: Out = Path("export"),
    sealed: Annotated[bool, Option("--sealed", help="Include private scores that are not released.")] = False,
    portal: PortalUrl = "",
    data_dir: DataDir = None,
) -> None:
    """Write teams, submissions, scores and the audit log as CSV and JSON."""

    from functools import partial

    from portal.cli.organizer_files import fetch, unpack
    from portal.exports import tables

    make = partial(tables.export, sealed=sealed)
    unpack(fetch(folder, data_dir, portal, f"export.zip?sealed={sealed}", make), out)
