"""A subprocess that runs one implementation, in this Python interpreter or in another.

The parent writes a pickled ``(function, arguments)`` to the worker's standard input, and reads a
pickled ``(status, value)`` from its standard output.
"""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

INTERPRETERS_VARIABLE = "KMEANS_FAST_PEER_PYTHON"


class UnsupportedError(Exception):
    """The function could not import a third-party library, or raised ``NotImplementedError``."""


class WorkerError(Exception):
    """The function raised any other exception, or the worker exited."""


def get_peer_interpreters():
    """Parse ``KMEANS_FAST_PEER_PYTHON``, a comma-separated list of ``NAME=EXECUTABLE``."""
    interpreters = {}
    for entry in filter(None, os.environ.get(INTERPRETERS_VARIABLE, "").split(",")):
        name, _, executable = entry.partition("=")
        if not Path(executable).is_file():
            raise ValueError(
                f"{INTERPRETERS_VARIABLE} entries must be NAME=EXECUTABLE, with the path of an "
                f"existing Python executable. Got {entry!r} instead."
            )
        interpreters[name] = executable
    return interpreters


class Worker:
    """Starts its process on the first call, and again after a crash or a timeout."""

    def __init__(self, executable=None):
        self.executable = executable
        self.process = None

    def call(self, function, *arguments, timeout=None):
        """Return ``function(*arguments)``, or raise ``TimeoutError`` after ``timeout`` seconds."""
        request = self._serialize((function, arguments))
        process = self.process = self.process or self._start_process()
        timed_out = threading.Event()

        def kill_process():
            timed_out.set()
            process.kill()

        timer = threading.Timer(timeout or threading.TIMEOUT_MAX, kill_process)
        timer.start()
        try:
            # Nested, so that a request that fails to load is still consumed completely.
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            status, value = pickle.load(process.stdout)
        except BaseException as error:
            process.kill()
            self.close()
            if timed_out.is_set():
                raise TimeoutError(f"exceeded the timeout of {timeout:.1f} s") from None
            if isinstance(error, EOFError | BrokenPipeError):
                raise WorkerError(f"The worker exited with status {process.returncode}.") from None
            raise
        finally:
            timer.cancel()
        if status != "ok":
            raise (UnsupportedError if status == "unsupported" else WorkerError)(value)
        return value

    def close(self):
        if self.process:
            with suppress(BrokenPipeError):
                self.process.stdin.close()
            self.process.wait()
            self.process.stdout.close()
        self.process = None

    def _serialize(self, request):
        if self.executable:
            # cloudpickle stores a lambda as bytecode, which another Python version cannot run.
            return pickle.dumps(request)
        import cloudpickle

        return cloudpickle.dumps(request)

    def _start_process(self):
        environment = dict(os.environ)
        if self.executable:
            environment.pop("PYTHONPATH", None)
        command = [self.executable or sys.executable, "-P", __file__]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )


def describe_error(error):
    """Return the response for ``error``. A failed import of kmeans_fast must not become a skip."""
    is_missing_peer = isinstance(error, ImportError) and "kmeans_fast" not in (error.name or "")
    if is_missing_peer or isinstance(error, NotImplementedError):
        return "unsupported", str(error)
    return "error", "".join(traceback.format_exception(error))


def serve_requests():
    # Import only this package from the source tree, which must not shadow the installed library.
    sys.path.insert(0, str(Path(__file__).parents[1]))
    import_module("benchmarks")
    del sys.path[0]
    with os.fdopen(os.dup(1), "wb") as responses:
        os.dup2(2, 1)  # a library's output must not corrupt the responses
        while sys.stdin.buffer.peek(1):
            request = pickle.load(sys.stdin.buffer)
            try:
                function, arguments = pickle.loads(request)
                response = pickle.dumps(("ok", function(*arguments)))
            except Exception as error:
                response = pickle.dumps(describe_error(error))
            responses.write(response)
            responses.flush()


if __name__ == "__main__":
    serve_requests()
