from typing import Annotated

from typer import Option

from portal.cli.options import AsJson, Competition, RepoId, Revision, TaskNumber

Timeout = Annotated[int | None, Option(min=1, help="Seconds for each of the script's runs.")]


def challenge_evaluate(
    competition: Competition,
    task: TaskNumber,
    repo_id: RepoId,
    revision: Revision = "",
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Run a repo on the hidden splits and score it, with no portal."""
    from portal.cli.evaluation import evaluate_and_print

    evaluate_and_print(competition, task, repo_id, revision=revision, timeout=timeout, as_json=as_json)
