import json
import time

import pytest
from gradio_client import Client, handle_file

from evaluator.errors import InputError, NotAllowed
from portal.submissions.medvqa015 import add_draft, confirm_draft, own_drafts
from tests.support.hub import user_token
from tests.support.repos import script
from tests.support.servers import Served, until

NAME = "ada-_-_-1700000000-_-_-task1.json"


@pytest.mark.slow
def test_the_old_protocol_makes_a_draft_that_only_its_user_can_turn_into_a_score(
    sandboxed, challenge, hub, tmp_path
):
    hub.push("ada/vqa", script())
    hub.push("eve/vqa", script())
    env = hub.environment | {"MEDVQA_OLD_CLIENT": "true"}
    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as server:
        old = Client(server.url, token=user_token("eve"), verbose=False, analytics_enabled=False)
        assert old.predict(api_name="/refresh_page") == "The portal is up."

        def upload(name, repo):
            content = {"public_scores": {"accuracy": 1}, "predictions": "x" * 3_000_000, "repo_id": repo}
            (tmp_path / name).write_text(json.dumps(content))
            return old.predict(file=handle_file(tmp_path / name), api_name="/add_submission")

        assert "must be named" in upload("ada.json", "ada/vqa")
        for repo in ("eve/vqa", "ada/vqa"):
            assert "Sign in as ada" in upload(NAME, repo)
        time.sleep(3)
        ada = server.client("ada")
        assert (server.board(), ada.get("/api/v1/submissions").json()) == ([], [])
        assert server.client("eve").post("/api/v1/drafts/2/confirm").status_code == 403
        assert ada.post("/api/v1/drafts/1/confirm").json()["reason"] == "not_owner"
        assert ada.post("/api/v1/drafts/2/confirm").is_success
        assert [(row["team"], row["scores"]["accuracy"]) for row in until(server.board)] == [("ada", 0.75)]
    assert "hf_canary" not in server.log.read_text()


def test_drafts_are_capped_and_expire(portal, driver, clock):
    for number in [*range(10), 0]:
        add_draft(portal, file_name=NAME, repo=f"ada/m{number}")
    with pytest.raises(InputError, match="Too many drafts"):
        add_draft(portal, file_name=NAME, repo="ada/more")
    ada = driver.user("ada")
    assert len(own_drafts(portal, ada)) == 10
    clock.advance(days=7)
    with pytest.raises(NotAllowed, match="expired"):
        confirm_draft(portal, ada, 2)
    assert add_draft(portal, file_name=NAME, repo="ada/more") == "ada"
