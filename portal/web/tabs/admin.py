"""The Admin tab. Its forms post to `/api/v1/admin`."""

import gradio as gr

from evaluator.audit.findings import METHOD
from portal.accounts.actors import Actor
from portal.accounts.audit import audit_log
from portal.accounts.keys import own_keys
from portal.accounts.papers import papers
from portal.accounts.registration import registrants
from portal.leaderboard.moves import rescoring
from portal.queue.health import health, problems
from portal.reviews.copy_check import copy_reports
from portal.reviews.findings import task_findings
from portal.reviews.references import verdicts_on
from portal.scoring.audits import audit_of
from portal.scoring.corrections import reference_changes
from portal.scoring.desks import scoring_notes
from portal.scoring.rescoring import unscorable_entries
from portal.submissions.history import MOST_FOUND, all_submissions, with_submissions
from portal.submissions.rounds import rounds_of
from portal.submissions.rules import announcements, notices
from portal.submissions.team_decisions import all_teams
from portal.web.handlers import Handlers, task_picker
from portal.web.rendering import render
from portal.web.tabs.set_up import set_up_pane

_MOST_ROWS = 200


def admin_tab(handlers: Handlers) -> gr.Tab:
    portal, leaderboards = handlers.portal, handlers.leaderboards
    has_images = any(task.task_kind.writes_images for task in portal.challenge.ready_tasks)

    def show_admin(actor: Actor, search: str | None) -> str:
        found = all_submissions(portal, actor, search or "")
        return render(
            "admin/submissions.html",
            portal=portal,
            submissions=found,
            most=MOST_FOUND,
            problems=problems(portal, actor),
        )

    def show_queue(actor: Actor, origin: str) -> str:
        return render(
            "admin/queue.html",
            portal=portal,
            health=health(portal, actor),
            notices=notices(portal),
            scoring=scoring_notes(portal, actor),
            judged=[task.number for task in portal.challenge.ready_tasks if "judge" in task.metric_ids],
            keys=own_keys(portal, actor),
            address=portal.settings.url or origin,
        )

    def show_people(actor: Actor, search: str | None) -> str:
        words = (search or "").strip().lower()
        people = [
            one
            for one in registrants(portal, actor)
            if words in f"{one.name} {one.team} {one.institution} {one.email} {one.status}".lower()
        ]
        teams = [
            one for one in all_teams(portal, actor) if words in " ".join([one.name, *one.members]).lower()
        ]
        return render(
            "admin/people.html",
            config=portal.challenge.config,
            people=people,
            teams=teams,
            papers=papers(portal),
            most=_MOST_ROWS // 2,
        )

    def show_rules(actor: Actor) -> str:
        actor.require_organizer()
        return render(
            "admin/rules.html",
            config=portal.challenge.config,
            notices=notices(portal),
            portal=portal,
            announcements=announcements(portal),
        )

    def show_results(actor: Actor, task: int) -> str:
        actor.require_organizer()
        with portal.database.reading() as session:
            unscorable = unscorable_entries(portal, session, portal.task(task).number)
            changes = reference_changes(portal, session, task)
        rounds = [
            (
                one,
                leaderboards.preview(actor, task, one.phases[-1].name)
                if portal.challenge.imported(one.place)
                else None,
            )
            for one in rounds_of(portal.challenge, portal.task(task))
        ]
        return render(
            "admin/results.html",
            task=portal.task(task),
            rounds=rounds,
            now=portal.now(),
            phases=list(dict.fromkeys(place.phase for place in portal.challenge.stored(task) if place.phase)),
            rescoring=rescoring(portal, actor, task),
            unscorable=unscorable,
            corrections=[one for one in changes if one.now != one.imported],
        )

    def show_test_sets(actor: Actor, number: int) -> str:
        actor.require_organizer()
        challenge, task = portal.challenge, portal.task(number)
        phases = challenge.config.phases if task.task_kind.shows_media else []
        used = {tuple(one.id for one in challenge.test_sets(number, p.name)): p.name for p in phases}
        audits = {" and ".join(map(str, own)): audit_of(portal, actor, own) for own in used if own}
        verdicts = {place: (used[own], verdicts_on(portal, actor, place)) for own in used for place in own}
        return render(
            "admin/test_sets.html",
            task=task,
            audits=audits,
            method=METHOD,
            verdicts=verdicts,
            rescoring=rescoring(portal, actor, number),
        )

    def show_images(actor: Actor) -> str:
        actor.require_organizer()
        tasks = [
            (
                task,
                task_findings(portal, actor, task.number),
                copy_reports(portal, actor, task.number) if task.task_kind.writes_images else [],
            )
            for task in sorted(
                portal.challenge.ready_tasks, key=lambda task: not task.task_kind.writes_images
            )
        ]
        return render("admin/images.html", tasks=tasks)

    def show_audit_log(actor: Actor) -> str:
        return render(
            "admin/audit.html",
            lines=with_submissions(portal, audit_log(portal, actor, _MOST_ROWS)),
            most=_MOST_ROWS,
        )

    tab = gr.Tab("Admin", visible=False, elem_id="admin")
    with tab, gr.Tabs():
        if not portal.challenge.ready_tasks:
            set_up_pane(handlers, tab)
            return tab
        with gr.Tab("Submissions", elem_id="admin-submissions") as pane:
            search = _search("A team, repo, number, state or reason, or the word flagged")
            handlers.forms([*handlers.while_open(pane, 3, within=tab), search.change], show_admin, [search])
        with gr.Tab("Queue", elem_id="admin-queue") as pane:
            handlers.forms(handlers.while_open(pane, 3, within=tab), show_queue, [handlers.origin])
        with gr.Tab("People", elem_id="admin-people") as pane:
            search = _search("A name, team, institution or email")
            handlers.forms([*handlers.while_open(pane, 10, within=tab), search.change], show_people, [search])
        with gr.Tab("Rules") as pane:
            handlers.forms([pane.select], show_rules)
        with gr.Tab("Results", elem_id="admin-results") as pane:
            task = task_picker(portal)
            handlers.forms([*handlers.while_open(pane, 2, within=tab), task.change], show_results, [task])
        with gr.Tab("Test sets", elem_id="admin-test-sets") as pane:
            task = task_picker(portal)
            handlers.forms([*handlers.while_open(pane, 2), task.change], show_test_sets, [task])
        with gr.Tab("Images and reviews" if has_images else "Reviews") as pane:
            handlers.forms([pane.select], show_images)
        set_up_pane(handlers, tab)
        with gr.Tab("Audit log") as pane:
            handlers.live([pane.select], show_audit_log)
    return tab


def _search(hint: str) -> gr.Textbox:
    return gr.Textbox(label="Search", placeholder=f"Search: {hint}", max_lines=1, container=False)
