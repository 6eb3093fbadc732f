"""The median time of a call."""

import statistics
import time


def seconds(work, *arguments, times=3):
    def once():
        started = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(times))
