"""Progress on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn


@contextmanager
def counting(unit: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Gives a function that counts one more done, or as many as it is told."""
    columns = BarColumn(), MofNCompleteColumn(), unit, TimeElapsedColumn()
    console = Console(stderr=True)
    progress = Progress(*columns, console=console, transient=not console.is_terminal)
    with ExitStack() as shown:
        bar = progress.add_task(unit, total=total)

        def advance(more: int = 1) -> None:
            # Not earlier, since the bar would draw over a question to the user.
            if not progress.live.is_started:
                shown.enter_context(progress)
            progress.advance(bar, more)
            done = int(progress.tasks[0].completed)
            # A log file gets a line now and then instead of a bar.
            if not console.is_terminal and done // 500 > (done - more) // 500:
                console.print(f"{done:,} {unit}")

        yield advance


class LogPrinter:
    """Prints the whole lines that a log has gained."""

    def __init__(self) -> None:
        self._printed = ""

    def __call__(self, log: str) -> None:
        whole, printed = log[: log.rfind("\n") + 1], self._printed
        # A log that is past its limit has lost its middle: go on after the last text printed.
        sys.stderr.write(
            whole[len(printed) :] if whole.startswith(printed) else whole.rpartition(printed[-200:])[2]
        )
        self._printed = whole
