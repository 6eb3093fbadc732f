"""Who may call each route and each Gradio handler.

A row names the words that only a permitted caller gets. Ada owns submission 1; Bob is another team.
"""

from dataclasses import dataclass, field

from portal.distribution import VERSION
from tests.support.challenges import (
    HIDDEN_ANSWER,
    HIDDEN_QUESTION,
    PRIVATE_SCORE,
)
from tests.support.hub import TOKEN

ROLES = {
    "visitor": None,
    "participant": "ada",
    "other team": "bob",
    "organizer": "chair",
    "reviewer": "rita",
    "runner": None,
}
ALL, USERS = set(ROLES), set(ROLES) - {"visitor", "runner"}
RUNNER = {"runner"}
OWNER, ORGANIZER, REVIEWER, NOBODY = {"participant"}, {"organizer"}, {"reviewer"}, set()
FOR_ORGANIZERS = (PRIVATE_SCORE, "CANARY-HIDDEN-LOG", HIDDEN_QUESTION, "CANARY-REAL")
CONTACT = {"institution": "A clinic", "country": "Norway", "email": "canary-mail@example.org"}
FOR_NOBODY = (HIDDEN_ANSWER, TOKEN, "canary-client-secret", "canary-session-secret", "Traceback")


RUN_FILE = "id,answer\n" + "".join(f"public-{number},no\n" for number in range(4))


@dataclass
class Row:
    allowed: set
    words: str
    data: list | tuple = ()
    request: dict = field(default_factory=dict)
    # The path's parameters that are not 1.
    path: dict = field(default_factory=dict)
    # Of the reply to those who are allowed.
    status: int = 200
    # These get `other_status`, with what is their own in place of the words. All the rest get 403.
    others: set = field(default_factory=set)
    other_status: int = 200

    def status_for(self, role):
        return self.status if role in self.allowed else self.other_status if role in self.others else 403


def post(allowed, **body):
    return Row(allowed, "^200", request={"json": body})


def refused(words, **body):
    """Only an organizer gets far enough to be told so."""
    return Row(ORGANIZER, words, request={"json": body}, status=400)


REPORT = {"params": {"token": "x"}, "content": '{"progress": {"stage": "run"}}'}
ADMIN = "/api/v1/admin"
SET_UP = f"{ADMIN}/set-up"
ROUTES = {
    ("GET", "/healthz"): Row(ALL, "ok"),
    ("GET", "/panes/portal.js"): Row(ALL, "htmx"),
    ("GET", "/panes/banner"): Row(ALL, "closes in"),
    ("GET", "/panes/board"): Row(ALL, "0.7500"),
    ("GET", "/panes/about"): Row(ALL, "Schedule"),
    ("GET", "/panes/terms"): Row(ALL, "11 in the hidden run"),
    ("GET", "/panes/upload"): Row(ALL, "<form"),
    ("GET", "/panes/allowance"): Row(OWNER, "Draft for task 1", others=ALL),
    ("GET", "/panes/latest"): Row(OWNER, "ada/", others=ALL),
    ("GET", "/panes/tools"): Row(OWNER, r"laptop\s+<span", others=ALL),
    ("GET", "/panes/mine"): Row(OWNER, "ada/model", others=USERS),
    ("GET", "/panes/team"): Row(OWNER, "canary-mail", others=USERS),
    ("GET", "/panes/notices"): Row(OWNER, "Submission 1 has been scored", others=USERS),
    ("GET", "/panes/review"): Row(REVIEWER, "Prompt"),
    ("GET", "/panes/submissions"): Row(ORGANIZER, PRIVATE_SCORE),
    ("GET", "/panes/queue"): Row(ORGANIZER, "Runners"),
    ("GET", "/panes/people"): Row(ORGANIZER, "canary-mail"),
    ("GET", "/panes/rules"): Row(ORGANIZER, "Phases"),
    ("GET", "/panes/results"): Row(ORGANIZER, PRIVATE_SCORE),
    ("GET", "/panes/test-sets"): Row(ORGANIZER, "Suspect references"),
    ("GET", "/panes/reviews"): Row(ORGANIZER, "CANARY-REAL"),
    ("GET", "/panes/set-up"): Row(ORGANIZER, "Before the launch"),
    ("GET", "/panes/data"): Row(ORGANIZER, "Questions and images"),
    ("GET", "/panes/texts"): Row(ORGANIZER, "rank_by = "),
    ("GET", "/panes/audit-log"): Row(ORGANIZER, "review started"),
    ("GET", "/api/v1/openapi.json"): Row(ALL, "paths"),
    ("GET", "/api/v1/tasks/{task}/leaderboard"): Row(ALL, "0.75"),
    ("POST", "/api/v1/submissions"): Row(
        OWNER, '"commit"', request={"json": {"task": 1, "repo": "ada/new"}}, others=USERS, other_status=400
    ),
    ("GET", "/api/v1/submissions"): Row(OWNER, "ada/model", others=USERS),
    ("GET", "/api/v1/submissions/{submission}"): Row(OWNER | ORGANIZER, "ada/model"),
    ("GET", "/api/v1/runs/{run}/log"): Row(OWNER | ORGANIZER, "open log"),
    ("GET", "/api/v1/runs/{run}/hidden-log"): Row(ORGANIZER, "CANARY-HIDDEN-LOG"),
    ("GET", "/api/v1/runs/{run}/trajectory"): Row(OWNER | ORGANIZER, "open call"),
    ("GET", "/api/v1/runs/{run}/hidden-trajectory"): Row(ORGANIZER, "CANARY-HIDDEN-LOG"),
    ("GET", "/runs/{run}/trajectory"): Row(
        ORGANIZER, "CANARY-HIDDEN-LOG", request={"params": {"hidden": True}}, others=ALL, other_status=404
    ),
    ("GET", "/api/v1/tasks/{task}/tools"): Row(ALL, "has no tools", status=403),
    ("POST", "/api/v1/tasks/{task}/tools/call"): Row(
        USERS, "has no tools", request={"json": {"row": 0, "name": "f"}}, status=403
    ),
    ("GET", "/api/v1/runner/tools/{checksum}"): Row(RUNNER, "no such tools", status=403),
    ("GET", "/api/v1/runner/tools/{checksum}/file"): Row(
        RUNNER, "no such tools", request={"params": {"name": "f"}}, status=403
    ),
    ("GET", "/runs/{run}/mistakes"): Row(
        OWNER | ORGANIZER, "no replies to the sample", status=404, others=ALL, other_status=404
    ),
    ("GET", "/tasks/{task}/sample/{position}.jpg"): Row(USERS, "JFIF"),
    ("GET", ADMIN + "/tasks/{task}/perturbations.png"): Row(ORGANIZER, "PNG"),
    ("GET", "/board/tracks"): Row(ALL, "in all tracks"),
    ("GET", "/api/v1/runs/{run}/neighbours"): Row(ORGANIZER, "CANARY-REAL", path={"run": 2}),
    ("GET", "/api/v1/runs/{run}/neighbours/{rank}/{side}.png"): Row(
        ORGANIZER, "PNG", path={"run": 2, "side": "real"}
    ),
    ("POST", "/api/v1/reviews/saved"): post(REVIEWER),
    ("GET", "/api/v1/reviews/next"): Row(REVIEWER, "Prompt"),
    ("GET", "/api/v1/reviews/{review}/images/{position}"): Row(REVIEWER, "PNG"),
    ("POST", "/api/v1/reviews/{review}/images/{position}"): Row(
        REVIEWER, "^200", request={"json": {"realism": 1, "utility": 1, "judged_real": False}}
    ),
    ("GET", "/api/v1/reviews/{review}/ratings.csv"): Row(ORGANIZER, "realism"),
    ("POST", "/api/v1/reviews/{review}"): Row(ORGANIZER, "^200", request={"json": {"on_board": False}}),
    ("GET", "/api/v1/tasks/{task}/reviews"): Row(ORGANIZER, "rita", path={"task": 2}),
    ("POST", "/api/v1/tasks/{task}/reviews"): Row(
        ORGANIZER, "^200", request={"json": {"reviewers": "sam", "images_a_team": 2}}, path={"task": 2}
    ),
    ("POST", "/api/v1/tasks/{task}/run-files"): Row(
        USERS, '"commit"', request={"params": {"name": "run.csv"}, "content": RUN_FILE}
    ),
    ("GET", "/board/all"): Row(ALL, "Mean rank"),
    ("GET", "/board/{task}"): Row(ALL, "0.7500", request={"params": {"show": "all"}}),
    ("GET", "/entries/{entry}"): Row(ALL, "0.7500", request={"params": {"against": 1}}),
    ("GET", "/api/v1/entries/{entry}/against/{other}"): Row(ALL, "value"),
    ("GET", "/entries/{entry}/badge.svg"): Row(ALL, "0.7500"),
    ("GET", "/entries/{entry}/eval_results.yaml"): Row(ALL, "no such file", status=403),
    ("GET", "/api/v1/ranking"): Row(ALL, "^200"),
    ("GET", "/api/v1/tasks/{task}/leaderboard.csv"): Row(ALL, "0.75"),
    ("GET", "/api/v1/tasks/{task}/entries"): Row(ALL, "0.75"),
    ("GET", "/api/v1/tasks/{task}/releases"): Row(ALL, "^200"),
    ("GET", "/api/v1/tasks/{task}/allowance"): Row(USERS, "at_once"),
    ("POST", "/api/v1/submissions/{submission}"): post(OWNER | ORGANIZER, is_final=True),
    ("POST", "/api/v1/submissions/{submission}/cancel"): Row(
        OWNER | ORGANIZER, "^200", path={"submission": 3}
    ),
    ("GET", "/api/v1/registration"): Row(OWNER, "canary-mail", others=USERS),
    ("POST", "/api/v1/registration"): post(USERS, **CONTACT | {"email": "other@example.org"}),
    ("GET", "/api/v1/team"): Row(OWNER, "invited-by-ada", others=USERS),
    ("POST", "/api/v1/teams/{team}/invitation"): post({"other team"}, accept=False),
    ("POST", "/api/v1/team/invitations"): post(USERS, user="sam"),
    ("POST", "/api/v1/team"): post(USERS, name="Renamed"),
    ("POST", "/api/v1/team/leave"): Row(USERS, "already entered", status=400),
    ("POST", "/api/v1/team/members/remove"): Row(
        USERS, "not in your team", request={"json": {"user": "sam"}}, status=400
    ),
    ("GET", f"{ADMIN}/health"): Row(ORGANIZER, "runners"),
    ("GET", f"{ADMIN}/submissions"): Row(ORGANIZER, PRIVATE_SCORE),
    ("GET", f"{ADMIN}/registrations"): Row(ORGANIZER, "canary-mail"),
    ("GET", f"{ADMIN}/teams"): Row(ORGANIZER, "members"),
    ("GET", f"{ADMIN}/audit-log"): Row(ORGANIZER, "chair"),
    ("GET", f"{ADMIN}/export.zip"): Row(ORGANIZER, "scores.csv"),
    ("GET", f"{ADMIN}/report.zip"): Row(ORGANIZER, "tables.tex"),
    ("GET", ADMIN + "/runs/{run}/predictions"): Row(ORGANIZER, HIDDEN_QUESTION),
    ("GET", ADMIN + "/tasks/{task}/verdicts.csv"): Row(ORGANIZER, "reference_answers"),
    ("POST", ADMIN + "/tasks/{task}/verdicts"): Row(
        ORGANIZER, "no judge named", request={"json": {"metric": "a", "answer": "a", "score": 1}}, status=400
    ),
    ("GET", "/runs/{run}/readings"): Row(ORGANIZER, HIDDEN_QUESTION),
    ("GET", ADMIN + "/tasks/{task}/audit"): Row(ORGANIZER, "detectable_gap"),
    ("GET", ADMIN + "/tasks/{task}/suspects"): Row(ORGANIZER, "nobody_right"),
    ("GET", ADMIN + "/tasks/{task}/extremes.csv"): Row(ORGANIZER, "right,key"),
    ("GET", ADMIN + "/tasks/{task}/image.png"): Row(
        ORGANIZER, "IHDR", request={"params": {"key": "public-0"}}
    ),
    ("GET", ADMIN + "/tasks/{task}/preview"): Row(ORGANIZER, PRIVATE_SCORE),
    ("POST", ADMIN + "/tasks/{task}/releases"): Row(
        ORGANIZER, "changed since", request={"json": {"seen": "x"}}, status=400
    ),
    ("GET", ADMIN + "/tasks/{task}/rescoring"): Row(ORGANIZER, PRIVATE_SCORE),
    ("POST", ADMIN + "/tasks/{task}/rescoring/apply"): Row(
        ORGANIZER, "changed since", request={"json": {"seen": "x"}}, status=400
    ),
    ("POST", ADMIN + "/tasks/{task}/rescoring"): post(ORGANIZER),
    ("POST", ADMIN + "/tasks/{task}/rescoring/discard"): post(ORGANIZER),
    ("POST", ADMIN + "/tasks/{task}/rerun-finals"): post(ORGANIZER),
    ("POST", ADMIN + "/tasks/{task}/rerun-outdated"): post(ORGANIZER),
    ("POST", ADMIN + "/tasks/{task}/reported"): Row(
        ORGANIZER, "^200", request={"params": {"name": "a.csv"}, "content": "model,score\na,0.5\n"}
    ),
    ("POST", ADMIN + "/tasks/{task}/reported/remove"): post(ORGANIZER),
    ("POST", ADMIN + "/tasks/{task}/carry-over"): refused("No phase before", phase="main"),
    ("GET", ADMIN + "/tasks/{task}/endpoints"): Row(ORGANIZER, "^200"),
    ("POST", ADMIN + "/tasks/{task}/endpoints"): refused(
        "you must allow", name="A", url="http://127.0.0.1:1/v1", model="a"
    ),
    ("POST", ADMIN + "/submissions/{submission}/budget"): refused("is not an endpoint", budget_usd=1),
    ("POST", ADMIN + "/submissions/{submission}/rerun"): post(ORGANIZER),
    ("POST", ADMIN + "/submissions/{submission}/refund"): post(ORGANIZER),
    ("POST", ADMIN + "/submissions/{submission}/accept"): Row(
        ORGANIZER, "not waiting to be accepted", status=400
    ),
    ("POST", ADMIN + "/registrations/{user}"): post(ORGANIZER, decision="approved"),
    ("POST", ADMIN + "/teams/{team}/runs"): post(ORGANIZER, task=1),
    ("POST", ADMIN + "/teams/{team}/deadline"): post(ORGANIZER, phase="main", until="2032-01-01 00:00 UTC"),
    ("POST", ADMIN + "/teams/{team}/members"): post(ORGANIZER, user="bob", joins=True),
    ("POST", ADMIN + "/teams/{team}/disqualification"): post(ORGANIZER, reason="Why"),
    ("POST", ADMIN + "/rules/{part}"): Row(
        ORGANIZER, "^200", request={"json": {"value": "New"}}, path={"part": "about"}
    ),
    ("POST", f"{ADMIN}/announcement"): post(ORGANIZER, text="News"),
    ("POST", f"{ADMIN}/pause"): post(ORGANIZER, is_paused=True),
    ("POST", ADMIN + "/announcements/{announcement}/remove"): post(ORGANIZER),
    ("POST", ADMIN + "/teams/{team}/paper/remove"): post(ORGANIZER),
    ("GET", f"{ADMIN}/archive.zip"): Row(ORGANIZER, "index.html"),
    ("POST", f"{ADMIN}/clock"): Row(ORGANIZER, "only in a practice", status=403),
    ("GET", f"{SET_UP}/missing"): Row(ORGANIZER, "Write its pages"),
    ("GET", f"{SET_UP}/challenge.toml"): Row(ORGANIZER, "rank_by = "),
    ("POST", f"{SET_UP}/pages"): post(ORGANIZER, pages=[{"title": "Rules"}]),
    ("POST", f"{SET_UP}/pictures"): Row(
        ORGANIZER, "not a picture", request={"params": {"name": "a.png"}, "content": "x"}, status=400
    ),
    ("POST", f"{SET_UP}/pictures/remove"): post(ORGANIZER, name="a.png"),
    ("POST", f"{SET_UP}/files"): Row(
        ORGANIZER, "^200", request={"params": {"name": "a.csv", "size": 1}, "content": "x"}
    ),
    ("POST", f"{SET_UP}/columns"): refused("not among", task=1, table="b.csv"),
    ("POST", f"{SET_UP}/import"): refused("not among", task=1, table="b.csv", cut="public=1"),
    ("GET", f"{SET_UP}/import"): Row(ORGANIZER, "working"),
    ("GET", SET_UP + "/import/{row}.png"): Row(ORGANIZER, "No waiting import", status=403),
    ("POST", f"{SET_UP}/import/apply"): refused("No import is waiting"),
    ("POST", f"{SET_UP}/import/discard"): post(ORGANIZER),
    ("POST", f"{SET_UP}/files/remove"): post(ORGANIZER),
    ("POST", f"{SET_UP}/challenge.toml"): refused("has changed since", text="", seen=""),
    ("POST", f"{SET_UP}/preset"): refused("has no data yet", name="custom"),
    ("POST", f"{SET_UP}/task"): refused(
        "is not one of", number=1, title="A", kind="other", metrics="f1", rank_by="f1", accepts="repo"
    ),
    ("POST", f"{SET_UP}/task/remove"): refused("must stay", number=1),
    ("POST", f"{SET_UP}/name"): post(ORGANIZER, name="Another"),
    ("GET", "/pages/{number}"): Row(ALL, "no such page", path={"number": 2}, status=404),
    ("GET", "/pictures/{name}"): Row(ALL, "no such picture", status=404),
    ("GET", "/api/v1/tasks/{task}/data/{split}.zip"): Row(USERS, "metadata.jsonl", path={"split": "sample"}),
    ("GET", "/api/v1/tasks/{task}/questions.zip"): Row(NOBODY, "^200"),
    ("GET", "/api/v1/tasks/{task}/example.csv"): Row(NOBODY, "^200"),
    ("POST", "/api/v1/team/phase"): post(USERS, name="main"),
    ("POST", "/api/v1/team/paper"): post(USERS, authors="Someone"),
    ("GET", "/api/v1/notices"): Row(OWNER, "Submission 1 has been scored", others=USERS),
    ("POST", "/api/v1/notices/read"): post(USERS, up_to=1),
    ("POST", "/api/v1/destinations"): post(ORGANIZER, kind="host", address="https://hooks.invalid"),
    ("GET", "/api/v1/destinations"): Row(ORGANIZER, '"kind":"host"', others=USERS),
    ("POST", "/api/v1/destinations/{destination}/confirm"): post(NOBODY, code="1"),
    ("POST", "/api/v1/destinations/{destination}/remove"): post(ORGANIZER),
    ("GET", "/api/v1/runner/hello"): Row(RUNNER, "hidden_inputs"),
    ("POST", "/api/v1/runner/lease"): post(RUNNER, name="lab", version=VERSION),
    ("POST", "/api/v1/runner/costs"): post(RUNNER, machine=0.5),
    ("POST", "/api/v1/runner/runs/{run}/renew"): Row(RUNNER, "false", request=REPORT),
    ("POST", "/api/v1/runner/runs/{run}/progress"): Row(RUNNER, "^200", request=REPORT),
    ("POST", "/api/v1/runner/runs/{run}/complete"): Row(RUNNER, "^200", request=REPORT),
    ("GET", "/api/v1/runner/inputs/{checksum}"): Row(RUNNER, "no such inputs", status=403),
    ("GET", "/api/v1/runner/media/{name}"): Row(RUNNER, "does not have", status=403),
    ("GET", "/api/v1/docs"): Row(ALL, "Schemas"),
    ("GET", "/api/v1/challenge"): Row(ALL, "hidden_rows"),
    ("GET", "/api/v1/medvqa-client.zip"): Row(ALL, "pyproject.toml"),
    ("GET", "/api/v1/medvqa-portal.zip"): Row(ALL, "pyproject.toml"),
    ("GET", "/api/v1/tasks/{task}/sample.zip"): Row(USERS, "sample.parquet"),
    ("GET", "/api/v1/me"): Row(USERS, "name"),
    ("GET", "/api/v1/keys"): Row(OWNER, "laptop", others=USERS),
    ("POST", "/api/v1/keys/{key}/revoke"): Row(OWNER, "^200"),
    ("POST", "/api/v1/keys"): Row(USERS, "mvq_", request={"json": {}}),
    ("GET", "/api/v1/drafts"): Row(OWNER, "ada/", others=USERS),
    ("POST", "/api/v1/drafts/{draft}/confirm"): Row(OWNER, '"commit"'),
    ("POST", "/api/v1/drafts/{draft}/discard"): Row(OWNER, "^200", path={"draft": 2}),
    ("POST", "/gradio_api/upload"): Row(ALL, "a/b", request={"files": {"files": ("x", '"repo_id": "a/b"')}}),
    ("POST", "/gradio_api/queue/join"): Row(ALL, "event_id", request={"json": {"session_hash": "s"}}),
    ("GET", "/gradio_api/queue/data"): Row(ALL, "is up", request={"params": {"session_hash": "s"}}),
    ("GET", "/auth/login"): Row(ALL, "code_challenge", status=302),
    ("GET", "/auth/callback"): Row(
        NOBODY, "^303", request={"params": {"code": "x", "state": "forged"}}, others=ALL, other_status=400
    ),
    ("GET", "/auth/try-out"): Row(NOBODY, "<form", others=ALL, other_status=404),
    ("POST", "/auth/try-out"): Row(
        NOBODY, "^303", request={"data": {"name": "organizer"}}, others=ALL, other_status=404
    ),
    ("POST", "/auth/logout"): Row(ALL, "^303", status=303),
}
# A refusal is shown in the form, so its status is 200 too.
HANDLERS = {
    "greet": Row(ORGANIZER | REVIEWER, '"visible":true', [""], others=ALL),
    "submit": Row(OWNER, "Accepted as", [1, "ada/newer", ""], others=ALL),
    "submit_again": Row(OWNER, "is already submission", [1, "ada/newer", ""], others=ALL),
    "submit_to_all": Row(ALL, "No task takes a model", [1, "ada/newer", ""]),
    "refresh_page": Row(ALL, "is up"),
    "add_submission": Row(ALL, "Upload the file", [{}]),
}
