from collections.abc import Callable
from typing import Annotated

from typer import BadParameter, Option

from portal.cli.options import AsJson, Competition, Model, RepoId, Revision, TaskNumber, Timeout


def _command(name: str, summary: str, *, by_group: bool) -> Callable[..., None]:
    def command(
        competition: Competition,
        task: TaskNumber,
        repo_id: RepoId = "",
        model: Model = "",
        phase: Annotated[str, Option(help="Whose hidden splits; else the last that counts.")] = "",
        revision: Revision = "",
        timeout: Timeout = None,
        as_json: AsJson = False,
    ) -> None:
        if bool(repo_id) == bool(model):
            raise BadParameter("give either --repo_id or --model.")
        from portal.cli.evaluation import evaluate_repo
        from portal.cli.evaluation_report import print_evaluation

        result = evaluate_repo(
            competition,
            task,
            repo_id or model,
            phase=phase,
            revision=revision,
            timeout=timeout,
            as_model=bool(model),
        )
        print_evaluation(result, as_json=as_json, by_group=by_group)

    command.__name__, command.__doc__ = name, summary
    return command


challenge_evaluate = _command(
    "challenge_evaluate", "Score a repo or a model on the hidden splits, with no portal.", by_group=False
)
full_evaluate = _command("full_evaluate", "The same, with the scores of each group.", by_group=True)
