from portal.cli.options import AnyCompetition, AsJson, PortalUrl, RepoId, Revision, TaskNumber, Timeout


def validate(
    task: TaskNumber,
    repo_id: RepoId,
    competition: AnyCompetition = "",
    portal: PortalUrl = "",
    revision: Revision = "",
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Install and rehearse a repo here, as the portal will."""
    from portal.cli.evaluation import portal_for, validate_repo
    from portal.cli.evaluation_report import print_evaluation
    from portal.cli.working_versions import offer_working_versions

    client = portal_for(competition, portal)
    result = validate_repo(competition, client, task, repo_id, revision=revision, timeout=timeout)
    print_evaluation(result, as_json=as_json)
    if not as_json:
        offer_working_versions(result.record, repo_id)
        print("The rehearsal passed. Submit with: medvqa validate_and_submit, and the same flags.")
