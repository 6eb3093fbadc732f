"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

Folder = Annotated[Path, Argument(metavar="DIR", help="The folder that holds challenge.toml.")]
Host = Annotated[str, Option(help="The address to listen on; 0.0.0.0 for all.")]
Port = Annotated[int, Option(min=0, max=65535, help="The port to listen on.")]
DataDir = Annotated[Path | None, Option(help="Where the database, logs and predictions are kept.")]
Competition = Annotated[str, Option(help="A preset's name, or a challenge folder.")]
TaskNumber = Annotated[int, Option("--task", help="The task's number.")]
RepoId = Annotated[str, Option("--repo_id", help="A Hub repo ID or link, or a folder.")]
Model = Annotated[str, Option(help="In place of a repo, a model with no script: a Hub ID or a folder.")]
Revision = Annotated[str, Option(help="A branch, tag or commit.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object; progress goes to standard error.")]
RealMapping = Annotated[
    Path | None, Option("--real_mapping", help="For generated images: the real ones of each prompt's number.")
]
Timeout = Annotated[int | None, Option(min=1, help="Seconds for each of the script's runs.")]
PortalUrl = Annotated[
    str, Option("--portal", help="The portal's address; else MEDVQA_PORTAL or the last login.")
]
AnyCompetition = Annotated[
    str, Option("--competition", help="A preset or a challenge folder; else the portal's.")
]
Wait = Annotated[bool, Option("--wait", help="Follow the run until it has ended.")]
Again = Annotated[
    bool, Option("--again", help="Run a commit again whose last run failed and used a run, without asking.")
]
MaybeFolder = Annotated[
    Path | None,
    Argument(metavar="[DIR]", help="The challenge's folder; else its portal, with an organizer's key."),
]
Out = Annotated[Path, Option(help="The folder to write in.")]
ColumnNames = Annotated[list[str] | None, Option(help="What a column is called in your file: image=File.")]


def named_columns(pairs: list[str] | None) -> list[tuple[str, str]]:
    if not all("=" in pair for pair in pairs or ()):
        raise BadParameter("--column takes a pair such as image=File.")
    return [(role.strip().lower(), name) for role, _, name in (pair.partition("=") for pair in pairs or ())]


Hosted = Annotated[
    str, Option(metavar="FLAVOR", help="Run each job in Hugging Face Sandboxes of this flavor, such as l4x1.")
]
BudgetUsd = Annotated[
    float | None, Option("--budget_usd", min=0.01, help="With --hosted, the most that is spent in all.")
]
