import socket

import pytest

from evaluator.errors import Failed, Reason
from evaluator.hub import Hub
from evaluator.repos import parse_repo
from tests.support.hub import ACCOUNT, TOKEN
from tests.support.repos import write_folder


@pytest.mark.parametrize(
    ("typed", "revision", "expected"),
    [
        ("lab/vqa", "", ("lab/vqa", None)),
        ("  lab/vqa/ \n", " v1 ", ("lab/vqa", "v1")),
        ("https://huggingface.co/lab/vqa", "", ("lab/vqa", None)),
        ("https://huggingface.co/lab/vqa.git", "", ("lab/vqa", None)),
        ("huggingface.co/lab/vqa?library=transformers#top", "", ("lab/vqa", None)),
        ("https://hf.co/lab/vqa/tree/dev", "", ("lab/vqa", "dev")),
        ("https://huggingface.co/lab/vqa/tree/refs%2Fpr%2F2", "", ("lab/vqa", "refs/pr/2")),
        ("https://huggingface.co/lab/vqa/blob/dev/submission_task1.py", "v2", ("lab/vqa", "v2")),
        ("https://huggingface.co/lab/vqa/tree/refs/pr/1", "", ("lab/vqa", "refs/pr/1")),
        ("https://huggingface.co/lab/vqa/blob/refs/pr/1/src/model.py", "", ("lab/vqa", "refs/pr/1")),
        ("https://huggingface.co/lab/vqa/discussions/3/files", "", ("lab/vqa", "refs/pr/3")),
        ("https://huggingface.co/lab/vqa/commits/dev", "", ("lab/vqa", "dev")),
        ("hf://lab/vqa", "", ("lab/vqa", None)),
        ("https://huggingface.co/lab/vqa/settings", "", ("lab/vqa", None)),
    ],
)
def test_ids_and_pasted_links_name_the_same_repo(typed, revision, expected):
    assert parse_repo(typed, revision) == expected


@pytest.mark.parametrize(
    "typed",
    [
        *("", "vqa", "a/b/c", "../etc", "/etc/passwd", "lab/a b", "https://huggingface.co/datasets/lab/vqa"),
        *("https://github.com/a/b", "github.com/a/b", "https://huggingface.co@example.org/a/b"),
    ],
)
def test_what_is_not_a_model_repo_is_refused(typed):
    with pytest.raises(Failed) as refusal:
        parse_repo(typed)
    assert refusal.value.failure.reason == Reason.BAD_REPO


@pytest.mark.parametrize("typed", ["10.57967/hf/1234", "doi:10.1000/182", "https://doi.org/10.57967/hf/1234"])
def test_a_doi_in_place_of_a_repo_is_named_as_one(typed):
    with pytest.raises(Failed, match="That is a DOI"):
        parse_repo(typed)


def test_the_account_is_asked_for_once(hub):
    client = Hub(token=TOKEN, endpoint=hub.url)
    assert [client.identify(), client.identify()] == [ACCOUNT, ACCOUNT]
    assert len(hub.requests) == 1


def test_a_hub_that_is_down_is_the_platforms_fault():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(Failed) as refusal:
            Hub(endpoint=f"http://127.0.0.1:{unused.getsockname()[1]}").describe("lab/vqa")
    assert (refusal.value.failure.reason, refusal.value.failure.fault) == (Reason.HUB_UNAVAILABLE, "platform")


def test_a_listed_file_cannot_lead_out_of_the_repo(hub):
    hub.push("lab/vqa", {"../escape": "x"})
    with pytest.raises(Failed, match="leads outside"):
        Hub(endpoint=hub.url).describe("lab/vqa")


def test_a_folder_cannot_link_to_files_outside_it(tmp_path):
    (tmp_path / "answers").write_text("canary")
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/weights").symlink_to(tmp_path / "answers")
    with pytest.raises(Failed, match="weights is a link"):
        Hub(folders={"a/b": tmp_path / "repo"}).describe("a/b")


def test_a_folder_leaves_out_secrets_environments_and_what_git_ignores(tmp_path):
    names = ["run.py", ".env.local", "env/pyvenv.cfg", "env/lib/a.py", "patients/1.png"]
    write_folder(tmp_path, dict.fromkeys(names, "") | {".gitignore": "patients/\r\n"})
    files = Hub(folders={"a/b": tmp_path}).describe("a/b").files
    assert [file.path for file in files] == [".gitignore", "run.py"]
