"""A Space's start-up time, disk and memory as the stored outputs grow.

First at a twentieth of the size, with real bytes: outputs of 200 MB come in through the runners' API, and the
cache has 0.5 GB. Then those 50 files are grown, sparsely, to 4 GB each, and the portal is started on 200 GB.
The storage is a folder.
"""

import json
import os
import shutil
import tempfile
import time
from itertools import chain, pairwise
from pathlib import Path

import httpx2

from evaluator.limits import Limits
from evaluator.running.job import Outcome, Progress, Stage
from evaluator.running.usage import disk_bytes
from portal.distribution import VERSION
from tests.support.challenges import small_challenge
from tests.support.hub import StandInHub
from tests.support.images import PAINTER, add_image_task, noise, output_of
from tests.support.servers import Served, free_port, last_run, runner_key, sign_in, submit, until

MB, OUTPUT_MB, STEPS = 10**6, 200, (0, 5, 25, 50)


def enter(server, hub, runner, number):
    hub.push(f"team{number}/model", {"submission_task2.py": PAINTER})
    entry = submit(team := signed_in(server, f"team{number}"), f"team{number}/model", task=2)
    lease = runner.post("/api/v1/runner/lease", json={"name": "a", "version": VERSION}).json()
    images = [[noise(number), noise(row)] for row in range(lease["job"]["hidden"]["rows"])]
    line = Outcome(progress=Progress(stage=Stage.RUN)).model_dump_json().encode() + b"\n"
    # A zip file may have anything before it.
    parts = [line, *[os.urandom(MB)] * OUTPUT_MB, output_of(images, Limits(images_per_prompt=2))]
    runner.post(
        f"/api/v1/runner/runs/{lease['run']}/complete?token={lease['token']}",
        content=chain(parts),
        headers={"Content-Length": str(sum(map(len, parts)))},
    ).raise_for_status()
    until(lambda: last_run(team, entry)["state"] == "scored")


class AsProxy(httpx2.HTTPTransport):
    def handle_request(self, request):
        request.url = request.url.copy_with(scheme="http")
        return super().handle_request(request)


def signed_in(server, user):
    return sign_in(httpx2.Client(base_url=server.url, transport=AsProxy(), timeout=100), user)


def main(folder, hub):
    challenge = add_image_task(small_challenge(folder / "challenge"))
    config = challenge.folder / "challenge.toml"
    config.write_text(
        config.read_text().replace("images_per_prompt = 2", "images_per_prompt = 2\nlimits.output_mb = 256")
    )
    (storage := folder / "storage").mkdir()
    (storage / "medvqa-storage").touch()
    port, disk = free_port(), folder / "disk"
    env = hub.environment | {
        "SPACE_HOST": f"127.0.0.1:{port}",
        "MEDVQA_HOME": str(disk),
        "MEDVQA_STORAGE": str(storage),
        "MEDVQA_OUTPUTS_GB": "0.5",
        "MEDVQA_ORGANIZERS": "chair",
        "MEDVQA_WORKER": "false",
    }

    def start(stored, entries=()):
        shutil.rmtree(disk, ignore_errors=True)
        started, arguments = time.monotonic(), ["serve", challenge.folder, "--data-dir", disk / "state"]
        with Served(arguments, folder / "log", env=env, port=port) as server:
            runner, seconds = signed_in(server, "chair"), time.monotonic() - started
            print(
                f"{stored}: starts in {seconds:.1f} s with {disk_bytes([disk]) / MB:.0f} MB on disk", end=""
            )
            runner.headers["Authorization"], most = f"Bearer {runner_key(runner)}", 0
            for number in entries:
                enter(server, hub, runner, number)
                most = max(most, disk_bytes([disk]))
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) / 1000
            print(
                f"; {len(entries)} more runs leave at most {most / MB:.0f} MB; memory peaks at {peak:.0f} MB"
            )

    for before, after in pairwise([*STEPS, STEPS[-1]]):
        start(f"{before * OUTPUT_MB / 1000:g} GB", range(before, after))
    manifest = json.loads((storage / "state/manifest.json").read_text())
    for file in manifest["large"].values():
        os.truncate(storage / file["name"], size := 4000 * MB)
        file["size"] = size
    (storage / "state/manifest.json").write_text(json.dumps(manifest))
    start(f"{len(manifest['large']) * 4} GB, sparse", range(STEPS[-1], STEPS[-1] + 5))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, StandInHub() as stand_in:
        main(Path(scratch), stand_in)
