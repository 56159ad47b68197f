"""Detects whether a call ran on kmeans_fast."""

import sys
from contextlib import contextmanager


@contextmanager
def record_kmeans_fast_calls():
    """Yield a list of the functions of kmeans_fast that run, other than the patch's dispatch."""
    calls = []

    def record_call(frame, event, argument):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("kmeans_fast.") and not module.startswith("kmeans_fast._patch"):
            calls.append(frame.f_code.co_qualname)

    previous = sys.getprofile()
    sys.setprofile(record_call)
    try:
        yield calls
    finally:
        sys.setprofile(previous)
