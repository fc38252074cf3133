import os

import pytest

from qlib_ext.data import threads


@pytest.mark.parametrize(("limit", "count"), [("", 8), ("3", 3), ("3,2", 3), ("64", 8), ("0", 8)])
def test_a_workers_thread_limit_is_kept(limit, count, monkeypatch):
    monkeypatch.setattr(threads, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    parts = []

    threads.in_parts(lambda first, stop: parts.append(range(first, stop)), 50, most=20)

    assert len(parts) == count
    assert sorted(position for part in parts for position in part) == list(range(50))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_affinity_is_kept(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert threads.thread_count() == 1
    finally:
        os.sched_setaffinity(0, cores)
