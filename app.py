"""The Space's entry point."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    from evaluator.errors import MedVQAError
    from portal.logs import hide_progress_bars, start_logging

    hide_progress_bars()
    from portal.server import serve_space

    os.umask(0o022)
    start_logging()
    try:
        serve_space(Path(__file__).parent)
    except MedVQAError as error:
        sys.exit(str(error))
