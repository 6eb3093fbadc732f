"""A 2 GB archive, from its upload in Admin to its splits, with the memory of all the portal's processes."""

import io
import tempfile
import threading
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from tests.support.servers import Served, until

SIDE, PART = 1024, 8 << 20
ADDRESS = "/api/v1/admin/set-up"


def write(folder, gigabytes):
    random, rows = np.random.default_rng(0), ["image,question,answer"]
    with zipfile.ZipFile(folder / "scans.zip", "w") as archive:
        for number in range(round(gigabytes * 1e9 / (3 * SIDE**2))):
            Image.fromarray(random.integers(0, 255, (SIDE, SIDE, 3), np.uint8)).save(
                image := io.BytesIO(), "BMP"
            )
            archive.writestr(f"{number}.bmp", image.getvalue())
            rows.append(f"{number}.bmp,Is it?,{random.choice(['yes', 'no'])}")
    (folder / "rows.csv").write_text("\n".join(rows))


def watch(process, peaks, stop):
    while not stop.wait(0.1):
        with suppress(psutil.Error):
            peaks.append(sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))


def measure(folder, gigabytes):
    write(folder, gigabytes)
    env = {"MEDVQA_HOME": str(folder / "home")}
    with Served(["serve", folder / "challenge", "--rehearsal"], folder / "log", env=env) as server:
        (client := server.client()).post("/auth/try-out", data={"name": "organizer"})

        def settled():
            until(lambda: time.sleep(0.5) or not client.get(f"{ADDRESS}/import").json()["working"], 1800)
            assert not client.get(f"{ADDRESS}/import").json()["problem"]

        peaks, stop, started = [], threading.Event(), time.monotonic()
        threading.Thread(target=watch, args=(psutil.Process(server.process.pid), peaks, stop)).start()
        try:
            for path in (folder / "rows.csv", folder / "scans.zip"):
                with path.open("rb") as file:
                    for offset in range(0, size := path.stat().st_size, PART):
                        asked = {"name": path.name, "size": size, "offset": offset}
                        client.post(
                            f"{ADDRESS}/files", params=asked, content=file.read(PART)
                        ).raise_for_status()
            settled()
            client.post(
                f"{ADDRESS}/import", json={"task": 1, "table": "rows.csv", "cut": "sample=2,public=98"}
            )
            settled()
            client.post(f"{ADDRESS}/import/apply").raise_for_status()
            applied = time.monotonic()
            time.sleep(1)
            client.get("/api/v1/tasks/1/leaderboard").raise_for_status()
        finally:
            stop.set()
    print(
        f"{gigabytes} GB: {applied - started:.0f} s, and {time.monotonic() - applied:.0f} s to open it; "
        f"{peaks[0] / 1e6:.0f} MB at first, and {max(peaks) / 1e6:.0f} MB at most"
    )


if __name__ == "__main__":
    for size in (0.2, 2):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), size)
