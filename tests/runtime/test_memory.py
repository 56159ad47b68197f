"""The working memory limit."""

import pytest

from helpers.storage import (
    limit_working_memory,
)
from kmeans_fast._runtime.memory import MEMORY_VARIABLE, get_working_memory
from kmeans_fast._runtime.memory_limit import read_cgroup_limits


@pytest.mark.parametrize("setting", ["2GB", "0", "-1", "nan"])
def test_invalid_memory_variable_is_rejected(setting):
    with limit_working_memory(setting), pytest.raises(ValueError, match=MEMORY_VARIABLE):
        get_working_memory()


def test_cgroup_limits_are_read(tmp_path):
    (tmp_path / "membership").write_text("4:memory:/gone\n3:cpu:/\n0::/pod/app\n")
    files = {"pod/app/memory.max": "max", "pod/memory.max": 7, "memory/memory.limit_in_bytes": 9}
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    assert read_cgroup_limits(tmp_path / "membership", tmp_path) == [9, 7]
