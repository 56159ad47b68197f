"""Replace a set of output files atomically: all of them, or none."""

import os
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, Self

_TERMINATION_SIGNALS = [
    member for member in signal.Signals if member.name in ("SIGINT", "SIGTERM", "SIGHUP")
]


@contextmanager
def write_atomically(directory: Path, obsolete_names: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a temporary directory whose files move into `directory` when the block succeeds.

    The files in `obsolete_names` are deleted in the same step. After an exception or a termination
    signal, `directory` has either all changes or none; in the latter case it is not created.
    """
    with _SignalGuard() as guard, ExitStack() as cleanup:
        for path in reversed([directory, *directory.parents]):
            if not path.exists():
                path.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, path)
        temporary_directory = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix=".partial-", dir=directory))
        )
        with guard.allow_signals():
            yield temporary_directory
        _commit_files(temporary_directory, directory, obsolete_names)


def _commit_files(source: Path, target: Path, obsolete_names: Iterable[str]) -> None:
    """Move the old files out before the new ones in, so that no state has some of each."""
    new_names = sorted(os.listdir(source))
    old_names = [name for name in (*new_names, *obsolete_names) if (target / name).exists()]
    backup = Path(tempfile.mkdtemp(prefix=".previous-", dir=target))
    try:
        with ExitStack() as rollback:
            for name in old_names:
                (target / name).rename(backup / name)
                rollback.callback((backup / name).rename, target / name)
            for name in new_names:
                (source / name).replace(target / name)
                rollback.callback((target / name).unlink)
            rollback.pop_all()
        for name in old_names:
            (backup / name).unlink()
    finally:
        _remove_if_empty(backup)  # after a failed rollback it holds the only copy


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


class _SignalGuard:
    """Defers termination signals to the end of its block, except within `allow_signals`.

    There, a signal that would end the process first unwinds the stack, so that cleanup code runs.
    Python handles signals in the main thread only; in other threads the guard does nothing.
    """

    def __init__(self) -> None:
        self._previous_handlers: dict[int, Any] = {}
        self._pending_signals: list[int] = []
        self._is_deferring = True

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _TERMINATION_SIGNALS:
                if (handler := signal.getsignal(number)) not in (None, signal.SIG_IGN):
                    self._previous_handlers[number] = handler
                    signal.signal(number, self._handle_signal)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
        for number in self._pending_signals:
            signal.raise_signal(number)

    @contextmanager
    def allow_signals(self) -> Iterator[None]:
        try:
            self._is_deferring = False
            if self._pending_signals:
                signal.raise_signal(self._pending_signals.pop())
            yield
        finally:
            self._is_deferring = True

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        handler = self._previous_handlers[number]
        if self._is_deferring:
            self._pending_signals.append(number)
        elif callable(handler):
            handler(number, frame)
        else:
            self._pending_signals.append(number)
            raise SystemExit(128 + number)
