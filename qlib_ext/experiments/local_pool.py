"""Workers as processes on this machine. This module is all that one imports before it is given a task."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection
from typing import Any
from unittest.mock import patch

from qlib_ext.errors import ConfigError
from qlib_ext.experiments.resources import Resources, thread_limits
from qlib_ext.experiments.task import Result, Site, Task
from qlib_ext.host.collector import uncollected
from qlib_ext.host.quiet import quieten_libraries

USUAL_WORKERS = 4  # each holds a dataset, so memory runs out long before a large machine's cores do


class _Worker:
    """An executor of its own, as the death of one process breaks every task of its executor."""

    def __init__(self, environment: dict[str, str], lifeline: Connection) -> None:
        self.environment, self.lifeline = environment, lifeline
        self.executor: ProcessPoolExecutor | None = None
        self.last: Future | None = None

    @property
    def idle(self) -> bool:
        return self.last is None or self.last.done()

    def submit(self, *arguments: Any) -> "Future[Result]":
        if self.executor is not None:
            with suppress(BrokenProcessPool):
                self.last = self.executor.submit(_perform, *arguments)
                return self.last
        self.executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow, (self.lifeline,))
        with patch.dict(os.environ, self.environment):  # the process starts here
            self.last = self.executor.submit(_perform, *arguments)
        return self.last


class LocalPool:
    def __init__(self, resources: Resources, tasks: int, lifeline: Connection) -> None:
        from joblib import cpu_count  # it heeds affinity and a container's quota

        cores, places = cpu_count(), _gpu_places(resources.gpus)
        usual = len(places) or (cores if resources.cpus else USUAL_WORKERS)
        wanted = resources.workers or min(usual, max(cores // (resources.cpus or 1), 1))
        self.size = min(wanted, tasks, len(places) or tasks)
        self.cpus = resources.cpus or max(cores // self.size, 1)
        devices = [{"CUDA_VISIBLE_DEVICES": place} for place in places] or [{}] * self.size
        threads = thread_limits(self.cpus)
        self.workers = [_Worker(threads | device, lifeline) for device in devices[: self.size]]

    def submit(self, task: Task, site: Site, earlier: bytes | None) -> "Future[Result]":
        idle = next(worker for worker in self.workers if worker.idle)
        return idle.submit(task, site, self.cpus, earlier)


@contextmanager
def local_pool(resources: Resources, tasks: int) -> Iterator[LocalPool]:
    """Its processes end with the block, or with the driver, however that ends."""
    theirs, ours = multiprocessing.Pipe(duplex=False)
    with theirs, ours:
        pool = LocalPool(resources, tasks, theirs)
        try:
            yield pool
        finally:
            if not all(worker.idle for worker in pool.workers):
                ours.close()
            for worker in pool.workers:
                if worker.executor is not None:
                    worker.executor.shutdown()


def _gpu_places(share: float) -> list[str]:
    """A device for each task that fits, taking the devices in turn."""
    if not share:
        return []
    import torch

    if not (count := torch.cuda.device_count()):
        raise ConfigError(f"gpus is {share:g}, but this machine has no GPU that torch can use. Leave it out.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    devices = visible.split(",")[:count] if visible else [str(device) for device in range(count)]
    return devices * int(1 / share + 1e-9)


def _follow(lifeline: Connection) -> None:
    def end_with_driver() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver hears Ctrl-C, and ends us
    threading.Thread(target=end_with_driver, daemon=True).start()


def _perform(task: Task, site: Site, cpus: int, earlier: bytes | None) -> Result:
    return _imported()(task, site, cpus, earlier)


@cache  # a second freeze would keep the first task's garbage for good
def _imported() -> Callable[..., Result]:
    with uncollected():
        quieten_libraries()
        from qlib_ext.experiments.worker import perform

    return perform
