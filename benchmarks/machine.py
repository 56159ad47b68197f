"""The workers' environment variables, the machine's description, and Linux process counters."""

import functools
import os
import platform
from pathlib import Path

import cpuinfo
import joblib

REPORTED_VARIABLES = (
    "KMEANS_FAST_ISA",
    "OMP_NUM_THREADS",
    "OMP_WAIT_POLICY",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_NUM_THREADS",
)

get_cpu_info = functools.cache(cpuinfo.get_cpu_info)


def set_environment(force_avx2):
    """Select the fastest OpenBLAS kernel for subsequently started processes.

    Older builds fall back to a slow kernel on an unknown CPU, and containers often pin one.
    """
    flags = set(get_cpu_info().get("flags", ()))
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ.pop("OPENBLAS_CORETYPE", None)
    if force_avx2:
        os.environ.update(KMEANS_FAST_ISA="avx2", OPENBLAS_CORETYPE="Haswell")
    elif flags >= {"avx512f", "avx512bw", "avx512dq", "avx512vl"}:
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    elif "avx2" in flags:
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"


def describe_machine():
    """Return the CPU and the environment variables that affect speed, in one line."""
    cpu_name = get_cpu_info().get("brand_raw", platform.machine())
    variables = [
        f"`{name}={os.environ[name]}`" for name in REPORTED_VARIABLES if name in os.environ
    ]
    return "; ".join([f"{cpu_name}, {joblib.cpu_count()} cores", *variables])


def read_process_counter(file_name, counter_name):
    lines = Path("/proc/self", file_name).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{counter_name}:"))


def get_peak_rss():
    """Return this process's peak resident set size, in bytes."""
    return 1024 * read_process_counter("status", "VmHWM")


def reset_peak_rss():
    """Reset the peak resident set size to the current one, and return that in bytes."""
    Path("/proc/self/clear_refs").write_text("5")
    return get_peak_rss()
