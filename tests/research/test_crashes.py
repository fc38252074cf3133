"""Real workers and a real driver are killed in the middle of a sweep."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from ruamel.yaml import YAML

from qlib_ext.errors import ConfigError, TrainingError
from qlib_ext.experiments import local_pool, runner
from qlib_ext.experiments.ray_pool import no_other_hosts, ray_pool
from qlib_ext.experiments.resources import Resources
from qlib_ext.experiments.sweep import sweep
from qlib_ext.host.runs import stored_runs

SEEDS = [0, 1, 2]


def fits():
    """The seed, the process and its parent, for each fit that has started."""
    lines = Path("fits").read_text().splitlines() if Path("fits").exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def until(condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def crash(workflow, store, *options):
    """Start the command, kill the worker of seed 1, and kill the driver when only seed 2 is left."""

    def fitting(seed):
        assert driver.poll() is None, Path("output").read_text()
        return next((pid for own, pid, _ in fits() if own == seed), None)

    def stored():
        assert driver.poll() is None, Path("output").read_text()
        return sum(run.status == "FINISHED" for run in stored_runs(store.tracking_uri)) == 2

    YAML(typ="safe").dump(workflow, Path("workflow.yaml"))
    workflow |= YAML(typ="safe").load(Path("workflow.yaml"))
    holds = [Path("hold-1"), Path("hold-2")]
    for hold in holds:
        hold.touch()
    command = [Path(sys.executable).with_name("qlib-ext"), "sweep", "workflow.yaml", "--seeds", "0,1,2", *options]
    with open("output", "w") as output, subprocess.Popen(command, stdout=output, stderr=output) as driver:
        try:
            os.kill(until(lambda: fitting(1)), signal.SIGKILL)
            holds[0].unlink()
            orphan = until(lambda: fitting(2))
            until(stored)
        finally:
            driver.kill()
    until(lambda: ended(orphan))
    holds[1].unlink()
    assert "seed=1: its worker died" in Path("output").read_text()


def check_restart(workflow, resources, store):
    ranking = sweep(workflow, {"seed": SEEDS}, resources)

    assert Counter(seed for seed, *_ in fits()) == {0: 1, 1: 2, 2: 2}
    assert [run.status for run in stored_runs(store.tracking_uri)] == ["FINISHED"] * 4
    undisturbed = sweep(workflow, {"seed": SEEDS}, Resources())
    assert not set(ranking.runs.index) & set(undisturbed.runs.index)
    for pair in zip(ranking.runs.index, undisturbed.runs.index, strict=True):
        scores = (pd.read_pickle(Path(store.get_run(run).info.artifact_uri, "pred.pkl")) for run in pair)
        pd.testing.assert_frame_equal(*scores, check_exact=True)
    pd.testing.assert_frame_equal(ranking.settings, undisturbed.settings, check_exact=True)


@pytest.fixture
def cluster(monkeypatch):
    """A head and a second node on loopback, with a folder and a token of their own."""
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    # A socket's path is limited to about 100 characters, which pytest's folders leave no room for.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="r") as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        nodes, handler = cluster_utils.Cluster(), signal.getsignal(signal.SIGTERM)
        try:
            with no_other_hosts():
                for _ in range(2):
                    nodes.add_node(include_dashboard=False, resources={"TPU": 0})
            yield nodes
        finally:
            nodes.shutdown()
            signal.signal(signal.SIGTERM, handler)


def test_local_processes_survive_a_killed_worker_and_a_killed_driver(workflow, store, worker):
    crash(workflow, store, "--workers", "1", "--cpus", "1")

    check_restart(workflow, Resources(), store)


def test_a_busy_local_worker_ends_when_the_driver_lets_go_of_it(monkeypatch):
    monkeypatch.setattr(local_pool, "_perform", time.sleep)

    with local_pool.local_pool(Resources(), 1) as pool:
        sleeping = pool.workers[0].submit(200)

    assert isinstance(sleeping.exception(), BrokenProcessPool)


def test_two_ray_nodes_survive_a_killed_worker_and_a_killed_driver(workflow, store, worker, cluster):
    crash(workflow, store, "--ray", cluster.address)
    raylets = {node.all_processes["raylet"][0].process.pid for node in cluster.list_all_nodes()}
    assert {parent for *_, parent in fits()} == raylets

    check_restart(workflow, Resources(ray=cluster.address), store)

    assert "dashboard" not in cluster.head_node.all_processes
    started = [
        psutil.Process(own.process.pid) for node in cluster.list_all_nodes() for (own,) in node.all_processes.values()
    ]
    family = [each for process in started for each in (process, *process.children(recursive=True))]
    sockets = [socket for process in family if not ended(process.pid) for socket in process.net_connections()]
    hosts = {end.ip.removeprefix("::ffff:") for socket in sockets for end in (socket.laddr, socket.raddr) if end}
    assert {"127.0.0.1"} <= hosts <= {"127.0.0.1", "::1"}
    with pytest.raises(ConfigError, match="No node"), ray_pool(Resources(gpus=0.5, ray=cluster.address), 1):
        pass


def test_a_task_that_kills_every_worker_is_given_up(workflow, monkeypatch):
    def submit(*_):
        deaths.append(Future())
        deaths[-1].set_exception(BrokenProcessPool())
        return deaths[-1]

    deaths = []
    monkeypatch.setattr(runner, "local_pool", lambda *_: nullcontext(SimpleNamespace(size=1, submit=submit)))

    with pytest.raises(TrainingError, match="died at every try"):
        sweep(workflow, {"seed": [0]}, Resources(retries=2))
    assert len(deaths) == 3
