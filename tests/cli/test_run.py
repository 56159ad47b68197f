import subprocess
import sys

import pytest

SCRIPT = """
import sys
from sklearn.cluster import KMeans

import sibling

print(__name__, KMeans.fit.__module__.split(".")[0], *sys.argv[1:])
sys.exit(sibling.STATUS)
"""
WORKER_SCRIPT = """
import multiprocessing
import sys

import joblib
from sklearn.cluster import KMeans


def get_fit_package(_=None):
    return KMeans.fit.__module__.split(".")[0]


if __name__ == "__main__":
    if sys.argv[1] == "loky":
        print(*set(joblib.Parallel(2)(map(joblib.delayed(get_fit_package), range(2)))))
    else:
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            print(pool.apply(get_fit_package))
"""


@pytest.fixture
def run_command(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "kmeans_fast", "run", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run


@pytest.mark.parametrize("target", [["script.py"], ["-m", "script"], ["-m", "package"]])
def test_target_runs_patched_with_its_arguments(run_command, tmp_path, target):
    (tmp_path / "package").mkdir()
    for path in ("script.py", "package/__main__.py"):
        (tmp_path / path).write_text(SCRIPT)
    (tmp_path / "sibling.py").write_text("STATUS = 7")
    result = run_command(*target, "--", "--help", "-m", "--", "3")
    assert (result.returncode, result.stdout) == (7, "__main__ kmeans_fast -- --help -m -- 3\n")


@pytest.mark.parametrize("start_method", ["fork", "forkserver", "spawn", "loky"])
def test_workers_are_patched(run_command, tmp_path, start_method):
    if sys.platform == "win32" and start_method.startswith("fork"):
        pytest.skip("Windows has no fork")
    (tmp_path / "script.py").write_text(WORKER_SCRIPT)
    result = run_command("script.py", start_method)
    assert result.stdout == "kmeans_fast\n", result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "run requires a script or -m module"),
        (["absent.py"], 1, "absent.py: No such file or directory"),
        (["-m", "absent.py"], 1, "No module named 'absent.py'"),
    ],
)
def test_missing_target_is_reported_in_one_line(run_command, arguments, status, message):
    result = run_command(*arguments)
    assert (result.returncode, result.stderr) == (status, f"kmeans-fast: error: {message}\n")
