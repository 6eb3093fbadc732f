"""Calls an organizer's function on each row of standard input, and prints a line for each."""

import json
import math
import os
import runpy
import signal
import sys
import traceback

# Loading may mean downloading a model.
_TIMES_AS_LONG_TO_LOAD = 10


def main() -> None:
    file, name, seconds, calls = json.load(sys.stdin)
    results = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    os.chdir(os.path.dirname(file))
    sys.path.insert(0, os.getcwd())
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds * _TIMES_AS_LONG_TO_LOAD)
        function = runpy.run_path(file).get(name)
        if not callable(function):
            raise NameError(f"{os.path.basename(file)} has no function {name}")
        for arguments in calls:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            value = function(*arguments)
            if value is not None and not (hasattr(value, "__float__") and math.isfinite(value)):
                raise ValueError(f"it returned {value!r:.80}, which is neither a number nor None")
            print(json.dumps(value if value is None else float(value)), file=results)
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        place = f" in line {lines[-1]}" if lines else ""
        sys.stdout.flush()
        sys.exit(f"\n{type(error).__name__}{place}: {' '.join(str(error).split())}")


if __name__ == "__main__":
    main()
