"""A runner's queue behind a gateway that answers in the portal's place."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evaluator.running.job import Claim, Outcome, Progress, Stage
from portal.client.api import Client, Refused
from portal.runner.queue import RemoteQueue

CLAIM, OUTCOME = Claim(run=7, token="t"), Outcome(progress=Progress(stage=Stage.RUN, log="a long log"))
TAKEN = (200, "application/json", "null")
NOT_THE_PORTAL = {
    "a page": (200, "text/html", "<p>This Space is being built</p>"),
    "broken JSON": (200, "application/json", '{"run": 7, "tok'),
    "a fault in broken JSON": (502, "application/json", '{"detail": '),
    "another's 403": (403, "text/html", "<p>Blocked</p>"),
    "a 404": (404, "text/html", "<p>No such Space</p>"),
}


class Gateway(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        status, kind, text = self.server.replies.pop(0)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway(monkeypatch):
    monkeypatch.setattr("tenacity.nap.time.sleep", lambda _: None)
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.bodies = []
        server.queue = RemoteQueue(Client(f"http://127.0.0.1:{server.server_port}", "mvq_key"), cache=None)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("reply", NOT_THE_PORTAL.values(), ids=NOT_THE_PORTAL)
def test_a_reply_that_is_not_the_portals_gives_no_job_ends_none_and_takes_no_result(gateway, reply):
    gateway.replies = [reply] * 4 + [TAKEN]
    assert gateway.queue.lease("runner") is None
    assert gateway.queue.renew(CLAIM)
    gateway.queue.progress(CLAIM, OUTCOME.progress)
    gateway.queue.complete(CLAIM, OUTCOME, b"answers")
    assert [body.endswith(b"\nanswers") for body in gateway.bodies] == [False] * 3 + [True] * 2
    assert gateway.queue.refusal is None


def test_a_result_that_is_too_large_for_the_gateway_is_reported_as_the_platforms_fault(gateway):
    gateway.replies = [(413, "text/html", "Too large")] * 2 + [TAKEN]
    gateway.queue.progress(CLAIM, OUTCOME.progress)
    gateway.queue.complete(CLAIM, OUTCOME, b"answers")
    report = json.loads(gateway.bodies[-1])
    assert (report["failure"]["reason"], report["progress"]["log"]) == ("platform_error", "")


def test_the_portals_own_refusal_ends_the_job(gateway):
    refusal = {"detail": "This key has been revoked.", "reason": None}
    gateway.replies = [(403, "application/json", json.dumps(refusal))] * 2
    assert not gateway.queue.renew(CLAIM)
    with pytest.raises(Refused, match="revoked"):
        gateway.queue.complete(CLAIM, OUTCOME, b"answers")
