"""An entrant is one class, a line in `ENTRANTS` and a name in `accepts`."""

import pytest

from evaluator.errors import Failed, Reason
from portal.entrants import ENTRANTS
from portal.entrants.base import HubEntrant
from portal.submissions.history import one_submission
from tests.support.portals import leaderboard
from tests.support.repos import script


class OneWord(HubEntrant):
    source = "word"

    def check(self, repo, task):
        if "word.txt" not in [file.path for file in repo.files]:
            raise Failed(Reason.BAD_REPO, "It has no word.txt.")

    def job(self, job, submission, config):
        own_files = script("for row in predictions: row['answer'] = Path('word.txt').read_text()")
        return job.model_copy(update={"own_files": own_files})


def test_a_repo_enters_as_the_first_entrant_that_it_passes_as(portal, driver, machine, monkeypatch):
    monkeypatch.setitem(ENTRANTS, "word", OneWord())
    portal.challenge.config.task(1).accepts.append("word")
    submission = driver.submit(ada := driver.user("ada"), {"word.txt": "yes"})
    driver.run_next(machine)
    assert one_submission(portal, ada, submission).source == "word"
    assert leaderboard(portal).rows[0].scores["accuracy"] == 0.75
    with pytest.raises(Failed, match=r"submission_task1\.py must be at the top"):
        driver.submit(ada, {"other.txt": ""})
