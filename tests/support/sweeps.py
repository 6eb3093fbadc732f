"""The sweep of the page cache takes seconds, and has all other tests read their programs from disk again."""

from contextlib import nullcontext

from evaluator.running.page_cache import PageCache


def leave_out_sweeps(set_attribute):
    """Notes are neither left nor taken, so a test of the sweep in another process finds its own."""
    set_attribute(PageCache, "exposed", lambda *_: nullcontext())
    set_attribute(PageCache, "reset", lambda _: None)
    set_attribute(PageCache, "reset_in_background", lambda _: None)
