"""No upload takes more than its share of time and memory, or holds up the scoring."""

import io
import threading
import zipfile
from contextlib import closing

import openpyxl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evaluator.errors import InputError
from evaluator.limits import MB
from evaluator.scoring.process import ScoringProcess
from portal.leaderboard.reported import import_reported
from portal.rates import TooOften
from portal.submissions.uploads import submit_file
from tests.support.challenges import small_challenge
from tests.support.portals import CHAIR, process_id

pytestmark = pytest.mark.slow


@pytest.fixture
def challenge(tmp_path):
    return small_challenge(tmp_path / "challenge", task='accepts = ["file"]')


def repeated_string():
    """One stored text of 1 MB, 1,500 times in one cell."""
    texts = pa.DictionaryArray.from_arrays([0] * 1500, ["x" * MB])
    cell = pa.ListArray.from_arrays([0, 1500], texts)
    table = pa.table({"id": ["public-0"], "answer": cell, "model": ["a"], "accuracy": [0.5]})
    pq.write_table(table, buffer := io.BytesIO(), compression="zstd", store_schema=False)
    return buffer.getvalue()


def far_empty_cells():
    (book := openpyxl.Workbook()).active.append(["id", "answer"])
    book.save(plain := io.BytesIO())
    rows = "".join(f'<row r="{n}"><c r="ZZZ{n}"/></row>' for n in range(2, 60_000)).encode()
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(packed := io.BytesIO(), "w", 8) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"</sheetData>", rows + b"</sheetData>"))
    return packed.getvalue()


@pytest.fixture
def largest_child():
    """Gives the most memory that a child of this process has had, in MB."""
    sizes, done = [0], threading.Event()

    def watch():
        while not done.wait(0.01):
            for child in psutil.Process().children():
                try:
                    sizes.append(child.memory_info().rss)
                except psutil.Error:
                    continue

    threading.Thread(target=watch, daemon=True).start()
    yield lambda: max(sizes) // MB
    done.set()


def test_files_that_take_gigabytes_or_minutes_are_refused_and_the_next_is_read(portal, driver, largest_child):
    ada = driver.user("ada")
    with closing(ScoringProcess(portal.challenge)) as portal.scorer:
        scorer = portal.scorer.call(process_id)
        with pytest.raises(InputError, match=r"run.parquet takes more than [\d,]+ MB"):
            submit_file(portal, ada, task=1, name="run.parquet", content=repeated_string())
        with pytest.raises(InputError, match=r"run.xlsx takes more than \d+ s"):
            submit_file(portal, ada, task=1, name="run.xlsx", content=far_empty_cells())
        with pytest.raises(InputError, match="takes more than"):
            import_reported(
                portal, CHAIR, 1, name="a.parquet", content=repeated_string(), columns="", percent=False
            )
        rows = "".join(f"{item.key},yes\n" for item in portal.challenge.hidden_items(1))
        assert submit_file(
            portal, ada, task=1, name="run.csv", content=f"id,answer\n{rows}".encode()
        ).is_new_run
        assert portal.scorer.call(process_id) == scorer
    assert largest_child() < 1000


def test_refused_files_cannot_be_sent_without_end(portal, driver):
    ada = driver.user("ada")
    with pytest.raises(TooOften):
        for _ in range(101):
            with pytest.raises(InputError, match="no column"):
                submit_file(portal, ada, task=1, name="run.csv", content=b"nothing")
