"""The Admin tab. Its forms post to `/api/v1/admin`."""

import gradio as gr

from evaluator.audit.findings import METHOD, auditable_splits
from evaluator.items import Split
from evaluator.scoring.copy_check import copy_checked_tasks
from portal.accounts.audit import audit_log
from portal.accounts.keys import own_keys
from portal.accounts.papers import papers
from portal.accounts.registration import registrants
from portal.context import Portal
from portal.endpoints.entering import entered_endpoints
from portal.endpoints.settings import key_variables
from portal.leaderboard.moves import rescoring
from portal.leaderboard.searching import matches
from portal.notices.announcements import announcements, banner
from portal.queue.health import health, problems
from portal.reviews.copy_check import copy_reports
from portal.reviews.findings import task_findings
from portal.reviews.references import verdicts_on
from portal.scoring.audits import audit_of
from portal.scoring.corrections import reference_changes
from portal.scoring.folders import rescoring_notes, scoring_notes
from portal.scoring.refusals import refused_answers
from portal.scoring.rescoring import unscorable_entries
from portal.submissions.audit_lines import with_teams
from portal.submissions.description import hidden_sizes
from portal.submissions.history import MOST_FOUND, all_submissions
from portal.submissions.rounds import rounds_of
from portal.submissions.team_decisions import all_teams
from portal.web.api.calls import Caller, Leaderboards, ThisPortal
from portal.web.dates import named_zones
from portal.web.panes import Address, ChosenTask, pane, router
from portal.web.rendering import render
from portal.web.tabs.set_up import set_up_tab

_MOST_ROWS = 200


@router.get("/submissions")
def show_admin(portal: ThisPortal, actor: Caller, search: str = "") -> str:
    found = all_submissions(portal, actor, search)
    return render(
        "admin/submissions.html",
        portal=portal,
        search=search,
        submissions=found,
        most=MOST_FOUND,
        problems=problems(portal, actor),
    )


@router.get("/queue")
def show_queue(portal: ThisPortal, actor: Caller, address: Address) -> str:
    return render(
        "admin/queue.html",
        portal=portal,
        health=health(portal, actor),
        notices=banner(portal),
        scoring=scoring_notes(portal, actor),
        refused=refused_answers(portal, actor),
        judged=[task.number for task in portal.challenge.ready_tasks if "judge" in task.metric_ids],
        keys=own_keys(portal, actor),
        address=address,
    )


@router.get("/people")
def show_people(portal: ThisPortal, actor: Caller, search: str = "") -> str:
    people = [
        registrant
        for registrant in registrants(portal, actor)
        if matches(
            search,
            registrant.name,
            registrant.team,
            registrant.institution,
            registrant.country,
            registrant.email,
            registrant.status,
        )
    ]
    teams = [
        all_team for all_team in all_teams(portal, actor) if matches(search, all_team.name, *all_team.members)
    ]
    return render(
        "admin/people.html",
        config=portal.challenge.config,
        search=search,
        people=people,
        teams=teams,
        papers=papers(portal),
        most=_MOST_ROWS // 2,
    )


@router.get("/rules")
def show_rules(portal: ThisPortal, actor: Caller) -> str:
    actor.require_organizer()
    return render(
        "admin/rules.html",
        config=portal.challenge.config,
        zones=named_zones(portal.challenge),
        is_reopening=portal.signals.is_reopening,
        notices=banner(portal),
        announcements=announcements(portal),
    )


@router.get("/results")
def show_results(portal: ThisPortal, actor: Caller, leaderboards: Leaderboards, task: ChosenTask) -> str:
    actor.require_organizer()
    with portal.database.reading() as session:
        unscorable = unscorable_entries(portal, session, task.number)
        changes = reference_changes(portal, session, task.number)
    rounds = [
        (
            round_.at(portal.now()),
            leaderboards.preview(actor, task.number, round_.phases[-1].name)
            if portal.challenge.imported(round_.split_id)
            else None,
        )
        for round_ in rounds_of(portal.challenge, task)
    ]
    has_own_splits = any(split_id.phase for split_id in portal.challenge.stored(task.number))
    return render(
        "admin/results.html",
        task=task,
        tasks=portal.challenge.ready_tasks,
        rounds=rounds,
        now=portal.now(),
        phases=[phase.name for phase in portal.challenge.config.phases] if has_own_splits else [],
        rescoring=rescoring(portal, actor, task.number),
        unscorable=unscorable,
        endpoints=entered_endpoints(portal, actor, task.number),
        key_variables=key_variables(),
        ranks_models=portal.challenge.config.ranks_models,
        public_rows=hidden_sizes(portal, task).get(Split.PUBLIC, 0),
        rescoring_notes=rescoring_notes(portal, task.number),
        corrections=[change for change in changes if change.now != change.imported],
    )


@router.get("/test-sets")
def show_test_sets(portal: ThisPortal, actor: Caller, task: ChosenTask) -> str:
    actor.require_organizer()
    challenge, number = portal.challenge, task.number
    phases = [phase.name for phase in challenge.config.phases]
    used = {tuple(auditable_splits(challenge, number, phase)): phase for phase in phases}
    audits = {" and ".join(map(str, own)): audit_of(portal, actor, own) for own in used if own}
    verdicts = {
        split_id: (used[own], verdicts_on(portal, actor, split_id)) for own in used for split_id in own
    }
    return render(
        "admin/test_sets.html",
        task=task,
        tasks=challenge.ready_tasks,
        audits=audits,
        method=METHOD,
        verdicts=verdicts,
        rescoring=rescoring(portal, actor, number),
    )


@router.get("/reviews")
def show_images(portal: ThisPortal, actor: Caller) -> str:
    actor.require_organizer()
    copy_checked = copy_checked_tasks(portal.challenge)
    tasks = [
        (
            task,
            task_findings(portal, actor, task.number),
            copy_reports(portal, actor, task.number) if task in copy_checked else None,
        )
        for task in sorted(portal.challenge.ready_tasks, key=lambda task: task not in copy_checked)
    ]
    return render("admin/images.html", tasks=tasks)


@router.get("/audit-log")
def show_audit_log(portal: ThisPortal, actor: Caller) -> str:
    return render(
        "admin/audit.html",
        lines=with_teams(portal, audit_log(portal, actor, _MOST_ROWS)),
        most=_MOST_ROWS,
    )


def admin_tab(portal: Portal) -> gr.Tab:
    tasks = portal.challenge.ready_tasks
    has_images = bool(copy_checked_tasks(portal.challenge))
    parts = (
        ("Submissions", "submissions", 3),
        ("Queue", "queue", 3),
        ("People", "people", 10),
        ("Rules", "rules", 5),
        ("Results", "results", 2),
        ("Test sets", "test-sets", 2),
        ("Images and reviews" if has_images else "Reviews", "reviews", 10),
    )
    tab = gr.Tab("Admin", id="admin", visible=False, elem_id="admin")
    with tab, gr.Tabs(overflow_behavior="wrap"):
        for title, name, seconds in parts if tasks else ():
            with gr.Tab(title, id=name, elem_id=f"admin-{name}"):
                pane(name, every=seconds)
        set_up_tab()
        with gr.Tab("Audit log", id="audit-log", elem_id="admin-audit-log"):
            pane("audit-log")
    return tab
