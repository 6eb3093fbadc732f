"""A withdrawn submission that is sent again."""

import pytest

from evaluator.errors import InputError
from portal.submissions.changes import Change, change_entry
from portal.submissions.intake import submit_repo
from portal.submissions.late_checks import check_waiting
from portal.submissions.uploads import submit_file
from tests.support.challenges import large_challenge


@pytest.fixture
def challenge(tmp_path):
    return large_challenge(tmp_path / "challenge", images=4, questions=1, task='accepts = ["repo", "file"]')


@pytest.mark.parametrize(
    ("who", "advice"), [("ada", "choose Restore"), ("chair", "only they can restore it")]
)
def test_a_withdrawn_commit_or_file_says_who_can_restore_it(portal, driver, hub, clock, who, advice):
    driver.scored(ada := driver.user("ada"))
    content = (
        "id,answer\n" + "".join(f"{item.key},no\n" for item in portal.challenge.hidden_items(1))
    ).encode()
    submit_file(portal, ada, task=1, name="a.csv", content=content)
    for number in (1, 2):
        change_entry(portal, driver.user(who), number, Change(is_withdrawn=True))
    with pytest.raises(InputError, match=f"submission 1, which is withdrawn.*{advice}"):
        submit_repo(portal, ada, task=1, repo="ada/model")
    with pytest.raises(InputError, match=f"submission 2, which is withdrawn.*{advice}"):
        submit_file(portal, ada, task=1, name="b.csv", content=content)

    hub.outage = 503
    late = submit_repo(portal, ada, task=1, repo="ada/model").submission
    hub.outage = None
    clock.advance(minutes=1)
    check_waiting(portal)
    assert advice in driver.latest_run(ada, late).message
