"""What a call of a tool costs beyond the function, and the memory of 10,000 rows with five rounds each."""

import json
import tempfile
from pathlib import Path

import psutil

from evaluator.challenge.folder import Challenge
from evaluator.hub import Hub
from evaluator.items import Item, Split
from evaluator.pipeline import evaluate
from evaluator.running.machine import Machine
from tests.support.repos import script, write_folder
from tests.support.tools import tool_challenge

ROWS, ROUNDS = 10_000, 5
TOOL = "def measure(row, target: str):\n    return {'target': target, 'value': len(row['image_id'])}\n"
AGENT = f"""
    from medvqa_tools import call
    times = []
    for row in rows:
        if hidden and row["index"] in ({ROWS // 10}, {ROWS - 1}):
            print("MEASURE", flush=True)
            time.sleep(1)
        for _ in range({ROUNDS}):
            started = time.perf_counter()
            assert "value" in call(row["index"], "measure", {{"target": "liver"}})
            times.append(time.perf_counter() - started)
    times.sort()
    count = len(times)
    print("TIMES", json.dumps([sum(times) / count, times[count // 2], times[count * 99 // 100]]))
"""


def megabytes():
    """Of this process, which counts and records the calls, and of the tools'."""
    own = psutil.Process()
    hosts = [
        child
        for child in own.children(recursive=True)
        if child.cmdline()[-2:-1] and "tool_host.py" in child.cmdline()[-2]
    ]
    return [round(process.memory_info().rss / 1e6, 1) for process in (own, *hosts)]


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        keys = f'gives = "nothing"\nshard_rows = {ROWS}\ncontrol_rows = false'
        challenge = tool_challenge(scratch / "challenge", TOOL, task=keys)
        config = challenge.folder / "challenge.toml"
        config.write_text(config.read_text().replace("tool_steps = 3", f"tool_steps = {ROUNDS}"))
        items = [
            Item(str(n), f"scan {n}", Split.PUBLIC, {"question": "How large?"}, ("yes",)) for n in range(ROWS)
        ]
        challenge.write_split(1, Split.PUBLIC, items)
        next(challenge.folder.glob("data/task1/private*")).unlink()
        challenge, repo = Challenge(challenge.folder), write_folder(scratch / "repo", script(AGENT))
        machine = Machine.examine(scratch / "runner", Hub(folders={"lab/agent": repo}))
        memory, logs = [], []

        def report(progress):
            logs[:] = [progress.hidden_log]
            if progress.hidden_log.count("MEASURE") > len(memory):
                memory.append(megabytes())

        result = evaluate(challenge, challenge.config.task(1), machine, "lab/agent", report=report)
        assert result.failure is None, result.failure
    mean, median, slow = (1000 * seconds for seconds in json.loads(logs[0].partition("TIMES ")[2]))
    print(f"in {machine.sandbox.title}: mean {mean:.2f} ms (target 2), median {median:.2f}, p99 {slow:.2f}")
    print(
        f"MB of the runner and the tools after {ROWS // 10:,} rows: {memory[0]}; after {ROWS:,}: {memory[1]}"
    )


if __name__ == "__main__":
    main()
