"""What every entry point sets before it imports anything large."""

import gc
import os

from portal.logs import start_logging


def prepare_process() -> None:
    # The sandbox's user must be able to read what is laid out for it; private folders are closed one by one.
    os.umask(0o022)
    # At the default, the collector walks all that has been imported again and again.
    gc.set_threshold(20_000)
    # Or NumPy's threads spin on after each small product, and a busy portal loses a core to them.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    start_logging()
