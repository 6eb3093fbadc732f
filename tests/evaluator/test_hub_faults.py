"""What the Hub does on a bad day."""

import os
import threading

import pytest

from evaluator.errors import Failed, InputError, Reason
from evaluator.hub import Hub
from evaluator.running import snapshots
from evaluator.tokens import require_narrow_token
from tests.support.hub import LFS_FROM_BYTES, TOKEN, user_token

WEIGHTS = os.urandom(3 * LFS_FROM_BYTES)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("evaluator.downloads._PAUSE_SECONDS", 0)


@pytest.fixture
def fetch(tls_hub, tmp_path):
    def fetch(content=WEIGHTS, stop=None):
        tls_hub.push("lab/vqa", {"weights": content}, gated=True)
        client = Hub(token=TOKEN, endpoint=tls_hub.url)
        repo, stop = client.describe("lab/vqa"), stop or threading.Event()
        folder = snapshots.download(client, repo, tmp_path / "cache", most_bytes=1 << 30, stop=stop)
        return (folder / "weights").read_bytes()

    return fetch


@pytest.mark.parametrize(
    ("fault", "reason", "words"),
    [
        ({"expired": {TOKEN}}, Reason.TOKEN_REFUSED, "The token has expired."),
        ({"reads_gated": False}, Reason.TOKEN_REFUSED, "may not read gated repos"),
        ({"has_allowance": False}, Reason.ALLOWANCE_SPENT, "used its downloads for 30 days"),
    ],
)
def test_the_organizers_account_is_blamed_in_the_hubs_own_words(fetch, tls_hub, fault, reason, words):
    vars(tls_hub).update(fault)
    with pytest.raises(Failed, match=words) as caught:
        fetch()
    assert (caught.value.failure.reason, caught.value.failure.holds_runner) == (reason, True)


@pytest.mark.parametrize("token", [TOKEN, None])
def test_a_401_for_one_repo_does_not_hold_the_queue(tls_hub, token):
    tls_hub.outage = 401
    with pytest.raises(Failed) as caught:
        Hub(token=token, endpoint=tls_hub.url).describe("lab/private")
    assert caught.value.failure.reason == Reason.REPO_NOT_FOUND


@pytest.mark.parametrize("gives_sizes", [True, False])
def test_a_download_that_is_cut_goes_on_where_it_was(fetch, tls_hub, gives_sizes):
    tls_hub.mishaps, tls_hub.gives_sizes = ["cut"] * 8 + [429], gives_sizes
    assert fetch() == WEIGHTS
    assert (tls_hub.sent, tls_hub.mishaps) == (len(WEIGHTS), [])


def test_a_mirror_that_knows_no_ranges_still_gives_the_right_file(fetch, tls_hub):
    tls_hub.mishaps, tls_hub.takes_ranges = ["cut"], False
    assert fetch() == WEIGHTS


def test_the_next_attempt_goes_on_where_the_last_one_gave_up(fetch, tls_hub, monkeypatch):
    monkeypatch.setattr("evaluator.downloads._PATIENCE_SECONDS", 0)
    tls_hub.mishaps = ["cut", 429]
    with pytest.raises(Failed, match="429"):
        fetch()
    assert (fetch(), tls_hub.sent) == (WEIGHTS, len(WEIGHTS))


@pytest.mark.parametrize("content", [WEIGHTS, b"a small file"], ids=["lfs", "git"])
def test_a_damaged_download_is_never_run_and_is_fetched_again(fetch, tls_hub, content):
    tls_hub.mishaps = ["damaged"]
    with pytest.raises(Failed, match="arrived damaged") as caught:
        fetch(content)
    assert (caught.value.failure.fault, fetch(content)) == ("platform", content)


def test_a_file_too_large_for_one_request_comes_in_pieces(fetch, tls_hub, monkeypatch):
    monkeypatch.setattr("evaluator.downloads._PIECE_BYTES", 1_000_000)
    tls_hub.most_bytes_a_request = 1_000_000
    assert (fetch(), fetch(b"")) == (WEIGHTS, b"")


def test_waiting_out_a_429_ends_when_the_job_is_stopped(fetch, tls_hub):
    tls_hub.mishaps, stop = [429] * 100, threading.Event()
    threading.Timer(0.2, stop.set).start()
    with pytest.raises(Failed) as caught:
        fetch(stop=stop)
    assert caught.value.failure.reason == Reason.INTERRUPTED


@pytest.mark.parametrize(
    ("token", "words"),
    [("hf_oauth_chair", "expires within 30 days"), (user_token("chair"), "all the rights of chair")],
)
def test_a_login_or_a_token_with_all_rights_is_refused(hub, token, words):
    with pytest.raises(InputError, match=words):
        require_narrow_token(Hub(token=token, endpoint=hub.url), "HF_TOKEN", "read gated repos")
