import pytest

from evaluator.errors import InputError
from portal.accounts.papers import Paper, describe_paper, papers


def test_a_papers_link_may_be_a_doi_or_an_arxiv_number_and_is_always_a_web_address(portal, driver):
    ada = driver.user("ada")
    for typed, link in {
        "10.1000/a#1": "https://doi.org/10.1000/a%231",
        "DOI: 10.1016/S0140-6736(20)30183-5": "https://doi.org/10.1016/S0140-6736(20)30183-5",
        "doi.org/10.1000/182": "https://doi.org/10.1000/182",
        "arXiv:2401.01234v2": "https://arxiv.org/abs/2401.01234v2",
        "https://example.org/paper.pdf": "https://example.org/paper.pdf",
    }.items():
        describe_paper(portal, ada, Paper(url=typed))
        assert papers(portal)[ada.team_id].url == link
    for typed in ("javascript:alert(1)//a.org/", "in press", "https:///"):
        with pytest.raises(InputError, match="Give a web address, or a DOI"):
            describe_paper(portal, ada, Paper(url=typed))
