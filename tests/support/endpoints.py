"""A loopback stand-in for a model behind an OpenAI-compatible API, with the ways of real ones."""

import json
import tempfile
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from evaluator.running.machine import Machine
from evaluator.running.report import Report
from evaluator.running.sandboxes.base import NoSandbox
from evaluator.running.stages import run_job
from portal.endpoints.asking import Endpoints
from tests.support.judge import REFUSALS

KEY = "sk-canary-key-of-the-endpoint"
# The refusals have it too.
VERSION = "m-2030"
PROMPT_TOKENS = 1000


class StandInEndpoint(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        # By the prompt's text: the reply, a status, or one of `REFUSALS`.
        self.reply = lambda prompt: "yes"
        # What the next requests meet.
        self.faults = []
        # Tokens of hidden reasoning before each reply. With any, it is as strict as OpenAI's are.
        self.reasoning = 0
        self.takes_schemas = self.counts_tokens = True
        # Requests wait once so many have been paid for.
        self.stall_after, self.go_on = None, threading.Event()
        self.requests, self.paid, self.lock = [], [], threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.go_on.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def usd(self, price_in, price_out):
        return sum(PROMPT_TOKENS * price_in + written * price_out for _, written in self.paid) / 1e6

    def answer(self, request, key):
        parts = request["messages"][-1]["content"]
        prompt = "".join(part.get("text", "") for part in parts)
        if key not in (KEY, "none"):
            return 401, _error(f"Incorrect API key provided: {key}.")
        if self.reasoning and "max_tokens" in request:
            return 400, _error("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if self.reasoning and "temperature" in request:
            return 400, _error("Unsupported value: 'temperature' does not support 0 with this model.")
        if "response_format" in request and not self.takes_schemas:
            return 422, {"detail": "Unsupported fields in the request: {'response_format'}"}
        reply = self.faults.pop(0) if self.faults else self.reply(prompt)
        if isinstance(reply, int):
            return reply, _error(f"It cannot process: {prompt}")
        if reply in REFUSALS:
            return REFUSALS[reply]
        if "response_format" in request:
            choices = request["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"]
            reply = json.dumps({"answer": choices[-1]})
        most = request.get("max_tokens") or request["max_completion_tokens"]
        written = min(most, self.reasoning + 2)
        self.paid.append((json.dumps([parts, most]), written))
        is_cut_off = most <= self.reasoning or len(reply) > most
        message = {"role": "assistant", "content": "" if most <= self.reasoning else reply[:most]}
        choice = {"finish_reason": "length" if is_cut_off else "stop", "message": message}
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": written} if self.counts_tokens else None
        return 200, {"model": VERSION, "choices": [choice], "usage": usage}


def take_endpoints_steps(driver):
    """All that are due, as the portal's own worker would."""
    queue, portal = driver.queue.of_endpoints(), driver.portal
    with tempfile.TemporaryDirectory() as folder:
        place = Endpoints(portal, Machine(Path(folder), portal.hub, NoSandbox(), "As on a Space."))
        while lease := queue.lease("endpoints"):
            report = Report(lease.job, partial(queue.progress, lease))
            queue.complete(lease, *run_job(place.executor(lease.job, ["0"], queue.inputs, report)))
            driver.scoring.score_waiting()


def _error(message):
    return {"error": {"message": message, "type": "invalid_request_error"}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        endpoint, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with endpoint.lock:
            endpoint.requests.append(request)
            is_stalled = endpoint.stall_after is not None and len(endpoint.paid) >= endpoint.stall_after
            if not is_stalled:
                status, reply = endpoint.answer(
                    request, self.headers["Authorization"].removeprefix("Bearer ")
                )
        if is_stalled:
            endpoint.go_on.wait()
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass
