"""Output for `verbose`: a progress bar on a terminal, and scikit-learn's lines in a log."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


def is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def track_items[T](items: Iterable[T], title: str, verbose: int) -> Iterable[T]:
    """Show a bar while `items` are iterated. A log gets one only for a slow loop."""
    if not verbose:
        return items
    from tqdm import tqdm

    interval = 0.1 if is_terminal() else 10
    return tqdm(items, title, leave=False, mininterval=interval, delay=0 if is_terminal() else 2)


@contextmanager
def track_progress(max_steps: int, title: str, verbose: int = 1) -> Iterator[Callable[..., None]]:
    """Yield ``report(line, **statistics)`` to call per step; the bar shows the statistics."""
    if not (verbose and is_terminal()):
        yield lambda line, **statistics: print(line)
        return
    from tqdm import tqdm

    with tqdm(total=max_steps, desc=title) as bar:

        def report(line: str, **statistics: Any) -> None:
            bar.set_postfix(statistics, refresh=False)
            bar.update()

        yield report
        bar.total = bar.n
