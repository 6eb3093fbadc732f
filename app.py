"""The Space's entry point."""

import sys
from pathlib import Path

if __name__ == "__main__":
    from portal.logs import hide_progress_bars
    from portal.process import prepare_process

    prepare_process()
    hide_progress_bars()
    from evaluator.errors import MedVQAError
    from portal.server import serve_space

    try:
        serve_space(Path(__file__).parent)
    except MedVQAError as error:
        sys.exit(str(error))
