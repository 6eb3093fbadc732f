"""The stand-in Hub with Jobs and their sandbox server, as `huggingface_hub.Sandbox` calls them.

A machine is a folder. Its commands run as root in namespaces of their own, with no network if so asked.
A list of allowed hosts is recorded, and not enforced.
"""

import io
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.hub import Handler, Refusal, StandInHub

# What the image has.
IMAGE = ("/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix)
CERTIFICATES = ("SSL_CERT_FILE", "PIP_CERT")
# Made-up prices a minute, and memory.
FLAVORS = {"cpu-upgrade": (0.01, "32 GB"), "t4-small": (0.02, "15 GB")}


def stamp(instant):
    return instant and instant.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@dataclass
class Machine:
    id: str
    spec: dict
    folder: Path
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    finished: datetime | None = None
    is_cancelled: bool = False
    heard: float = field(default_factory=time.monotonic)
    # Each with the command that was asked for.
    processes: list = field(default_factory=list)

    @property
    def network(self):
        return json.loads(self.spec["environment"]["SBX_NETWORK"])

    def end(self):
        self.finished = self.finished or datetime.now(UTC)
        for process, _ in self.processes:
            process.kill()

    def holds(self, text):
        return subprocess.run(["grep", "-rqsF", "--exclude-dir=tools", text, self.folder]).returncode == 0


class HostingHub(StandInHub):
    def __init__(self, folder):
        super().__init__(handler=HostingHandler)
        self.folder, self.machines = folder, []
        self.has_credit = self.applies_policy = True
        self.payer = self.scoped_token("payer", permissions=["job.read", "job.write"])
        # Of the machines that are still to be asked for, whether each fails to start.
        self.failed_starts = []
        # Every so many requests about a machine's commands are carried out, and lose their reply.
        self.drops_every, self.command_requests = 0, 0
        # In place of the client's own.
        self.idle_seconds = None
        # Bubblewrap dies with the thread that has started it.
        self.starter = ThreadPoolExecutor(1)

    def __exit__(self, *_):
        for machine in self.machines:
            machine.end()
        super().__exit__()

    def service_actions(self):
        for machine in self.running:
            idle = self.idle_seconds or int(machine.spec["environment"]["SBX_IDLE_TIMEOUT"])
            if time.monotonic() > machine.heard + idle:
                machine.end()

    @property
    def running(self):
        return [machine for machine in self.machines if not machine.finished]


class HostingHandler(Handler):
    def routes(self):
        server = r"/(\d+)--49983\.jobs"
        return {
            "/api/jobs/hardware": self.hardware,
            r"/api/jobs/\w+": self.jobs,
            r"/api/jobs/\w+/(\d+)(/cancel)?": self.job,
            f"{server}/health": lambda n: self.reply({"protocol": 3, "network": self.machine(n).network}),
            f"{server}/v1/processes": self.processes,
            f"{server}/v1/files/(\\w+)": self.files,
        } | super().routes()

    def hardware(self):
        common = {"prettyName": "", "cpu": "", "unitLabel": "minute"}
        self.reply(
            [
                {"name": n, "unitCostUSD": p, "unitCostMicroUSD": p * 1e6, "ram": ram, **common}
                for n, (p, ram) in FLAVORS.items()
            ]
        )

    def info(self, machine):
        urls = [f"{self.server.url}/{machine.id}--49983.jobs"]
        # A machine that hears nothing ends by itself. Of a cancelled one, the Hub does not say when it ended.
        stage = "CANCELED" if machine.is_cancelled else "COMPLETED" if machine.finished else "RUNNING"
        return {
            "id": machine.id,
            "owner": {"id": "1", "name": "payer", "type": "user"},
            "status": {"stage": stage, "exposeUrls": urls},
            "startedAt": stamp(machine.started),
            **({"finishedAt": stamp(machine.finished)} if stage == "COMPLETED" else {}),
            **{key: machine.spec[key] for key in ("labels", "flavor")},
        }

    def jobs(self):
        hub = self.server
        if self.bearer != hub.payer:
            raise Refusal(403, message="This token may not manage Jobs.")
        if self.command == "GET":
            asked = {tuple(value.split("=")) for _, value in parse_qsl(urlsplit(self.path).query)}
            return self.reply([self.info(one) for one in hub.machines if asked <= one.spec["labels"].items()])
        if not hub.has_credit:
            raise Refusal(402, message="The credit balance is too low.")
        if hub.failed_starts and hub.failed_starts.pop(0):
            raise Refusal(503, message="No machine of this flavor came free.")
        with hub.lock:
            number = str(len(hub.machines))
            hub.machines.append(machine := Machine(number, json.loads(self.body), hub.folder / number))
        (machine.folder / "tmp").mkdir(parents=True)
        (machine.folder / "tmp").chmod(0o1777)
        return self.reply(self.info(machine))

    def job(self, number, cancel):
        machine = self.server.machines[int(number)]
        if cancel and not machine.finished:
            machine.is_cancelled = True
            machine.end()
        self.reply(self.info(machine))

    def machine(self, number):
        machine = self.server.machines[int(number)]
        if machine.finished or self.headers["X-Sandbox-Token"] != machine.spec["secrets"]["SBX_TOKEN"]:
            raise Refusal(404, message="There is no such machine.")
        machine.heard, hub = time.monotonic(), self.server
        is_command = self.path.endswith("/processes")
        hub.command_requests += is_command
        if is_command and hub.drops_every and hub.command_requests % hub.drops_every == 0:
            self.connection.shutdown(socket.SHUT_WR)
            self.wfile = io.BytesIO()
        return machine

    def files(self, number, action):
        path = self.machine(number).folder / self.query["path"].lstrip("/")
        offset = int(self.query.get("offset", 0))

        def entry(one):
            return {"name": one.name, "path": str(one), "type": "file", "size": one.stat().st_size}

        if action == "write":
            path.parent.mkdir(parents=True, exist_ok=True)
            os.pwrite(file := os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), self.body, offset)
            os.close(file)
            return self.reply({})
        if not path.exists():
            raise Refusal(404, message="There is no such file.")
        if action == "read":
            with path.open("rb") as file:
                file.seek(offset)
                return self.reply(file.read(int(self.query.get("length", -1))))
        return self.reply({"entries": list(map(entry, path.iterdir()))} if action == "list" else entry(path))

    def processes(self, number):
        machine = self.machine(number)
        if self.command == "POST":
            asked = json.loads(self.body)
            machine.processes.append(
                (process := self.server.starter.submit(self.start, machine, asked).result(), asked["cmd"])
            )
            return self.reply({"id": str(process.pid), "pid": process.pid})
        return self.reply(
            [
                {
                    "id": str(own.pid),
                    "pid": own.pid,
                    "cmd": cmd,
                    "running": own.poll() is None,
                    "exit_code": own.returncode,
                }
                for own, cmd in machine.processes
            ]
        )

    def start(self, machine, asked):
        argv = ["bwrap", "--bind", machine.folder, "/", "--proc", "/proc", "--dev", "/dev"]
        argv += [
            "--perms",
            "1777",
            "--tmpfs",
            "/dev/shm",
            "--unshare-pid",
            "--die-with-parent",
            "--cap-add",
            "ALL",
        ]
        argv += ["--unshare-net"] * (machine.network == "none" and self.server.applies_policy)
        for folder in filter(os.path.exists, IMAGE):
            (machine.folder / folder[1:]).mkdir(parents=True, exist_ok=True)
            argv += ["--ro-bind", folder, folder]
        env = {name: os.environ[name] for name in CERTIFICATES if name in os.environ}
        env |= {
            "PATH": f"{sys.base_prefix}/bin:{os.defpath}",
            **machine.spec["secrets"],
            **asked.get("env", {}),
        }
        return subprocess.Popen(
            [*argv, *asked["cmd"]], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
