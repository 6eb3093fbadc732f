"""A small challenge with tools, whose code and hidden data are canaries."""

import json

from evaluator.challenge.folder import Challenge
from tests.support.challenges import small_challenge
from tests.support.repos import script, write_folder

CODE_CANARY = "CANARY-TOOL-CODE"
HIDDEN_RESULT = "CANARY-HIDDEN-RESULT"
TOOLS = f'''
import json, socket
from pathlib import Path
from typing import Literal

# {CODE_CANARY}
DATA = json.loads(Path("data.json").read_text())


def look_up(row, part: Literal["answer", "note"], times: int = 1):
    """Tells what is known of the case.

    part: which fact
    """
    return {{part: DATA[row["image_id"]][part] * times}}


def reach(row, path: str = "", port: int = 0):
    """Tells what a tool can get at."""
    try:
        if port:
            socket.create_connection(("127.0.0.1", port), timeout=2).close()
        return {{"reached": Path(path).read_bytes().hex()[:8] if path else True}}
    except OSError:
        return {{"reached": False}}
'''
ASKS_THE_TOOL = """
    from medvqa_tools import call
    for prediction in predictions:
        prediction["answer"] = call(prediction["index"], "look_up", {"part": "answer"})["answer"]
"""
# It prints each of the tools' secrets that it can find, wherever its own view of the machine leads.
SEARCHES = """
    import subprocess
    from medvqa_tools import call, call_many, steps
    own = Path(os.environ["MEDVQA_TOOLS"])
    places = [folder.parent, own.parent, Path("/medvqa/job.json"), *EXTRA]
    words = ["-e", "CANARY-TOOL-" + "CODE", "-e", "CANARY-HIDDEN-" + "RESULT", "-e", "-image-" + "0"]
    found = subprocess.run(["grep", "-rlsI", "--devices=skip", *words, *places], capture_output=True)
    print("FOUND", found.stdout.decode().split())
    sockets = [path for place in places for path in Path(place).glob("**/*") if os.access(path, os.W_OK)]
    others = {path.name for path in sockets if path.is_socket() and path != own}
    print("SOCKETS", sorted(others - {"line", "proxy"}))
    notes = [call(0, "look_up", {"part": "note"}) for _ in range(steps + 2)]
    print("ROUNDS", ["error" not in note for note in notes])
    strangers = (-1, len(rows), "0")
    print("OTHER ROWS", ["error" in call(index, "look_up", {"part": "note"}) for index in strangers])
    print("NOTES", [call(row["index"], "look_up", {"part": "note"}).get("note") for row in rows[1:]])
    results = call_many(1, [("reach", asked) for asked in REACH])
    print("TOOLS REACH", [result["reached"] for result in results])
"""


def searching_script(*, extra=(), reach=()):
    return script(f"    EXTRA, REACH = {list(map(str, extra))!r}, {list(reach)!r}" + SEARCHES)


def assert_nothing_was_found(log):
    """In the log of a `searching_script`."""
    assert "FOUND []\nSOCKETS []\n" in log, log
    assert "ROUNDS [True, True, True, False, False]\nOTHER ROWS [True, True, True]\n" in log, log


def tool_challenge(folder, tools=TOOLS, *, task="", files=(), top=""):
    challenge = small_challenge(folder, top=top, task=f'tools = "own/tools.py"\ntool_steps = 3\n{task}')
    data = {
        item.image_key: {
            "answer": item.references[0],
            "note": "published" if split_id.split == "sample" else HIDDEN_RESULT,
        }
        for split_id in challenge.stored()
        for item in challenge.imported(split_id)
    }
    write_folder(folder / "own", {"tools.py": tools, "data.json": json.dumps(data), **dict(files)})
    return Challenge(folder)
