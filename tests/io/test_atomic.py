"""A failure or a signal leaves the old files or the new ones."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kmeans_fast._io.atomic import write_atomically


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("locked_name", ["a", "b", "c"])
@pytest.mark.parametrize("method", ["rename", "replace"])
def test_a_failed_move_is_rolled_back(monkeypatch, method, locked_name):
    for name in "abc":
        Path(name).write_text("old")
    move = getattr(Path, method)

    def move_unless_locked(source, target):
        if source.name == locked_name:
            raise PermissionError
        return move(source, target)

    monkeypatch.setattr(Path, method, move_unless_locked)
    with pytest.raises(PermissionError), write_atomically(Path()) as directory:
        for name in "abc":
            (directory / name).write_text("new")
    assert {path.name: path.read_text() for path in Path().iterdir()} == dict.fromkeys("abc", "old")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("signal_name", "method", "expected"),
    [
        ("SIGTERM", "write_text", {"a": "old", "obsolete": "old"}),
        ("SIGTERM", "replace", {"a": "new", "b": "new"}),
        ("SIGINT", "replace", {"a": "new", "b": "new"}),
    ],
)
def test_a_signal_leaves_the_old_files_or_the_new_ones(signal_name, method, expected):
    Path("a").write_text("old")
    Path("obsolete").write_text("old")
    script = f"""
import signal
from pathlib import Path
from kmeans_fast._io.atomic import write_atomically
signal.signal(signal.SIGINT, signal.default_int_handler)
original = Path.{method}
Path.{method} = lambda *arguments: (original(*arguments), signal.raise_signal(signal.{signal_name}))
with write_atomically(Path(), ["obsolete"]) as directory:
    for name in "ab":
        (directory / name).write_text("new")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert result.returncode == -signal.Signals[signal_name]
    assert {path.name: path.read_text() for path in Path().iterdir()} == expected
