"""Past a limit comes a quick, clear refusal. The readers run under a cap on memory and time."""

import gzip
import io
import struct
import subprocess
import sys
import zipfile
import zlib

import nibabel
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evaluator.errors import Failed
from evaluator.limits import MB
from evaluator.repos import Repo, RepoFile, check_submittable
from portal.rates import TooOften
from tests.support.challenges import small_challenge
from tests.support.images import noise, png
from tests.support.repos import write_folder
from tests.support.web import Site

CAPPED = """
import resource, sys
from pathlib import Path
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.scoring.uploads import read_upload
from tests.support.sources import load
resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29))
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
challenge = Challenge(Path(sys.argv[1]))
for path in map(Path, sys.argv[2:]):
    try:
        load(challenge, path, "train=1") if "source" in path.name else read_upload(challenge, 1, "", path)
    except InputError as error:
        print(" ".join(str(error).split()))
"""


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), compression="zstd", store_schema=False)
    return buffer.getvalue()


def workbook_of_zeros():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(40 * MB))
    return buffer.getvalue()


def huge_png():
    start = b"IHDR" + struct.pack(">II", 50_000, 50_000) + png(noise(0))[24:29]
    return png(noise(0))[:12] + start + struct.pack(">I", zlib.crc32(start)) + png(noise(0))[33:]


def huge_volume():
    (header := nibabel.Nifti1Header()).set_data_shape((30_000,) * 3)
    return gzip.compress(header.binaryblock + bytes(100))


@pytest.fixture
def challenge(tmp_path):
    return small_challenge(tmp_path / "challenge", task='accepts = ["repo", "file"]\nlimits.output_mb = 1')


@pytest.mark.slow
def test_files_past_a_limit_are_refused_within_bounded_memory_and_time(challenge, tmp_path):
    repeated = pa.DictionaryArray.from_arrays([0] * 900, ["x" * 15 * MB])
    cases = {
        "values.json": (b"[" + b"0," * (50 * MB) + b"0]", "values and lines"),
        "lines.csv": (b"id,answer" + b"\n" * (100 * MB), "values and lines"),
        "cell.csv": (b"id,answer\npublic-0," + b"x" * (100 * MB), "more than 16,777,216 characters"),
        "answer.jsonl": (b'{"id": "public-0", "answer": "%s"}' % (b"x" * (100 * MB)), "20,000"),
        "nested.json": (b"[" * 500_000, "nested too deeply"),
        "zeros.xlsx": (workbook_of_zeros(), "unpacks to more"),
        "repeats.parquet": (parquet(id=["x"] * 900, answer=["x"] * 900, note=repeated), "unpacks to more"),
        "source.parquet": (parquet(image=pa.nulls(10_000_001)), "10,000,000 rows"),
        "source-image.csv": (b"image,question,answer\nhuge.png,Is it?,no", "exceeds limit"),
        "source-volume.csv": (b"image,question,answer\nhuge.nii.gz,Is it?,no", "more than 4 GB"),
    }
    files = {name: content for name, (content, _) in cases.items()} | {
        "huge.png": huge_png(),
        "huge.nii.gz": huge_volume(),
    }
    write_folder(tmp_path, files)
    command = [sys.executable, "-c", CAPPED, challenge.folder, *(tmp_path / name for name in cases)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for line, (_, words) in zip(done.stdout.splitlines(), cases.values(), strict=True):
        assert words in line


def test_a_repo_may_not_have_endless_files():
    files = tuple(RepoFile(str(number), 0, None) for number in range(20_001))
    with pytest.raises(Failed, match="limit is 20,000"):
        check_submittable(Repo("a/b", "c", files), script="0", most_bytes=1)


def test_requests_past_a_limit_are_refused(portal):
    client, as_json = Site(portal).client("ada"), {"Content-Type": "application/json"}
    assert client.post("/api/v1/team", content=bytes(MB + 1)).status_code == 413
    assert "limit is 1 MB" in client.post("/api/v1/tasks/1/run-files?name=a.csv", content=bytes(MB + 1)).text
    assert client.post("/api/v1/team", content=b"[" * 500_000, headers=as_json).status_code == 400
    for _ in range(100):
        portal.rates.count("100/hour", "attempts to submit", 1)
    assert client.post("/api/v1/submissions", json={"task": 1, "repo": "ada/a"}).status_code == 429
    with pytest.raises(TooOften):
        for _ in range(1200):
            portal.rates.count("1200/minute", "requests", 1)
    assert "1200 requests per minute" in client.get("/api/v1/me").text
