from typer import BadParameter

from portal.cli.options import AnyCompetition, AsJson, Model, PortalUrl, RepoId, Revision, TaskNumber, Timeout


def validate(
    task: TaskNumber,
    repo_id: RepoId = "",
    model: Model = "",
    competition: AnyCompetition = "",
    portal: PortalUrl = "",
    revision: Revision = "",
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Install and rehearse a repo or a model here, as the portal will."""
    if bool(repo_id) == bool(model):
        raise BadParameter("give either --repo_id or --model.")
    from portal.cli.evaluation import portal_for, validate_repo
    from portal.cli.evaluation_report import print_evaluation
    from portal.cli.working_versions import offer_working_versions

    client = portal_for(competition, portal)
    result = validate_repo(
        competition, client, task, repo_id or model, revision=revision, timeout=timeout, as_model=bool(model)
    )
    print_evaluation(result, as_json=as_json)
    if not as_json:
        offer_working_versions(result.record, repo_id)
        command = "submit" if model else "validate_and_submit"
        print(f"The rehearsal passed. Submit with: medvqa {command}, and the same flags.")
