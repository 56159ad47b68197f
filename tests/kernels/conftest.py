from importlib import import_module

import pytest
from _kmeans_fast import cpu


@pytest.fixture(scope="module", params=cpu.get_instruction_sets())
def kernels(request):
    """Each build of the kernels that this CPU supports."""
    return import_module(f"_kmeans_fast.{request.param}")
