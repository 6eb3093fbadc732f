"""A loopback stand-in for an OpenAI-compatible endpoint."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StandInJudge(ThreadingHTTPServer):
    """It gives 5 to an answer that is a reference, and 1 to others."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        # What the next requests meet: a status, "late", "broken", or None.
        self.faults = []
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
            is_down = judge.outage_after is not None and len(judge.bought) >= judge.outage_after
            if not (fault := 503 if is_down else judge.faults.pop(0) if judge.faults else None):
                judge.bought.append(json.dumps(entry))
        if fault == "late":
            time.sleep(1)
        verdict = {
            "reason": "As the {reference} has it.",
            "score": 5 if entry["answer"] in entry["reference_answers"] else 1,
        }
        text = (
            '{"score": 11' if fault == "broken" else f"<think>{{}}</think>```json\n{json.dumps(verdict)}\n```"
        )
        reply = {"model": "m-2030", "choices": [{"message": {"content": text}}]}
        self.send_response(fault if isinstance(fault, int) else 200)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(
            json.dumps({"error": "response_format"} if isinstance(fault, int) else reply).encode()
        )

    def log_message(self, *_):
        pass
