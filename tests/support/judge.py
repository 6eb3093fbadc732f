"""A loopback stand-in for an OpenAI-compatible endpoint."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def _completion(**choice):
    return {"model": "m-2030", "choices": [choice]}


REFUSALS = {
    "refusal": (
        200,
        _completion(finish_reason="stop", message={"content": None, "refusal": "I can't help."}),
    ),
    "filtered": (200, _completion(finish_reason="content_filter", message={"content": None})),
    "azure filter": (400, {"error": {"code": "content_filter", "param": "prompt", "message": "Filtered."}}),
    "gemini filter": (200, _completion(finish_reason="content_filter: PROHIBITED_CONTENT")),
    "no quota": (429, {"error": {"code": "insufficient_quota", "message": "Your quota is exceeded."}}),
}


class StandInJudge(ThreadingHTTPServer):
    """It gives 5 to an answer that is a reference, and 1 to others."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        # What the next requests meet: a status, "late", "broken", "no quota", or None.
        self.faults = []
        # By question, how it is refused.
        self.filters = {}
        self.full_marks, self.targets = 5, set()
        self.outage_after = None
        self.bought, self.requests, self.lock = [], [], threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients give up on purpose."""

    def table(self, more=""):
        return f'{{ id = "judge", name = "correct", url = "{self.url}", model = "m"{more} }}'


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        judge, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        entry = json.loads(request["messages"][1]["content"])
        with judge.lock:
            judge.requests.append((request, self.headers.get("Authorization")))
            judge.targets.add((self.path, self.headers.get("api-key")))
            is_down = judge.outage_after is not None and len(judge.bought) >= judge.outage_after
            fault = 503 if is_down else judge.faults.pop(0) if judge.faults else None
            if not (fault := fault or judge.filters.get(entry.get("question"))):
                judge.bought.append(json.dumps(entry))
        if fault == "late":
            time.sleep(1)
        score = judge.full_marks if entry["answer"] in entry["reference_answers"] else 1
        verdict = json.dumps({"reason": "As the {reference} has it.", "score": score})
        text = '{"score": 11' if fault == "broken" else f"<think>{{}}</think>```json\n{verdict}\n```"
        status, reply = REFUSALS.get(
            fault, (200, _completion(finish_reason="stop", message={"content": text}))
        )
        if isinstance(fault, int):
            status, reply = fault, {"error": {"message": "response_format"}}
        if not urlsplit(self.path).path.endswith("/chat/completions"):
            status, reply = 404, {"error": {"code": "404", "message": "Resource not found"}}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass
