from tests.support.challenges import small_challenge
from tests.support.web import Site

PHASES = '[[phases]]\nname = "main"\nopens = 2030-01-03T12:00:00Z\ncloses = 2030-02-01T12:00:00Z'


def test_a_challenge_that_takes_only_files_explains_no_repo_and_says_when_it_opens(start_driver, tmp_path):
    driver = start_driver(small_challenge(tmp_path / "c", top=PHASES, task='accepts = ["file"]'))
    about = Site(driver.portal).client().get("/panes/about").text
    assert "run file" in about and "opens in 2 d" in about
    assert not any(word in about for word in ("repo", "script", "requirements.txt"))


def test_downloads_are_links_only_for_those_who_may_have_them(start_driver, tmp_path):
    site = Site(start_driver(small_challenge(tmp_path / "c", task='downloads = ["sample"]')).portal)
    assert "sample.zip" not in site.client().get("/panes/about").text
    assert "sample.zip" in site.client("ada").get("/panes/about").text
    refused = site.client().get("/api/v1/tasks/1/data/sample.zip", headers={"Accept": "text/html,*/*"})
    assert refused.is_client_error and "Back to the portal" in refused.text
