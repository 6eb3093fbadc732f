"""`medvqa score` on DeepTumorVQA's full size, from start to exit, with the files in their native format.

Given the folder of another checkout, it also runs that one's code, in turns with ours.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.needs import SCORING

SIZES = (98_750, 197_500, 395_000)
PARSE = "import json, sys; [json.load(open(name)) for name in sys.argv[1:]]"


def write(path, name, rows, size):
    """The 10,000 rows of a golden case again and again, with new ids and new numbers."""
    numbers = random.Random(path.name)
    with path.open("w") as file:
        file.write(f'{{"{name}": [')
        for position in range(size):
            row = rows[position % len(rows)] | {"qid": f"q{position}"}
            for column in ("answer", "pred_answer"):
                if "." in str(row.get(column)) and str(row[column]).replace(".", "").isdecimal():
                    row[column] = f"{numbers.uniform(1, 500):.2f}"
            file.write("," * (position > 0) + json.dumps(row))
        file.write("]}")


def measure(command):
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def compare(command, checkout):
    theirs = ["env", f"PYTHONPATH={checkout}", *command]
    turns = [(measure(command)[0], measure(theirs)[0]) for _ in range(5)]
    ours, other = map(statistics.median, zip(*turns, strict=True))
    print(f"  in turns: {ours:.1f} s, which is {ours / other:.2f} times the {other:.1f} s of {checkout}")


def main():
    for task in (1, 2):
        golden = SCORING / f"golden/deeptumorvqa/{task}/noisy"
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                command = [
                    Path(sys.executable).with_name("medvqa"),
                    "score",
                    "--competition=deeptumorvqa",
                    f"--task={task}",
                ]
                for file, name in (("references", "questions"), ("predictions", "results")):
                    rows = sorted(
                        json.loads((golden / f"{file}.json").read_text())[name], key=lambda row: row["qid"]
                    )
                    write(Path(folder, f"{file}.json"), name, rows, size)
                    command.append(f"--{file}={folder}/{file}.json")
                (least, _), (median, megabytes), (most, _) = sorted(measure(command) for _ in range(3))
                parsing, _ = measure([sys.executable, "-c", PARSE, *Path(folder).iterdir()])
                print(
                    f"task {task}, {size:,}: {median:.1f} s ({least:.1f}-{most:.1f}), {megabytes:.0f} MB; "
                    f"{median / parsing:.1f} times the {parsing:.1f} s that json.load takes"
                )
                if sys.argv[1:] and size == SIZES[-1]:
                    compare(command, sys.argv[1])


if __name__ == "__main__":
    main()
