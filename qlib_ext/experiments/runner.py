"""The task runner under rolling and sweeps."""

import logging
import os
import sys
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

import joblib
from qlib.config import C
from qlib.workflow.recorder import MLflowRecorder

from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError, TrainingError
from qlib_ext.experiments.job import Job, open_job, read_file
from qlib_ext.experiments.local_pool import local_pool
from qlib_ext.experiments.resources import Pool, Resources
from qlib_ext.experiments.stamps import code_stamp, data_stamps, digest
from qlib_ext.experiments.task import LOG, MODEL, Result, Site, Task
from qlib_ext.host.provider import current_provider

logger = logging.getLogger(__name__)

MAX_TASKS = 1000
FAILURES_LISTED = 10


@dataclass
class Outcome:
    """``runs`` of the finished tasks and the ``errors`` of the failed, both by the task's position."""

    job: Job
    tasks: Sequence[Task]
    runs: dict[int, MLflowRecorder] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)

    def check(self) -> None:
        if self.errors:
            lines = [f"\n  {self.tasks[at].name}: {error}" for at, error in sorted(self.errors.items())]
            raise TrainingError(
                f"{len(lines)} of {len(self.tasks)} tasks failed; the {LOG} of each one's run has the details."
                f"{''.join(lines[:FAILURES_LISTED])}\nFinished tasks, {len(self.runs)} so far, are kept: "
                "run the command again to do the rest."
            )


def check_count(tasks: int) -> None:
    if tasks > MAX_TASKS:
        raise ConfigError(f"That makes {tasks:,} fits, over the limit of {MAX_TASKS:,}. Split the job.")


@contextmanager
def run_tasks(experiment: str, tasks: Sequence[Task], resources: Resources) -> Iterator[Outcome]:
    """Run the tasks that an unfinished job has not done already, and yield for the parent run to be completed.

    Qlib must be initialised. If a task has failed, the block still runs, and then ``TrainingError`` is raised.
    """
    site, data = _site()
    keys = _keys(tasks, data)
    with open_job(experiment, digest(keys)) as job:
        done = job.adopt(keys)
        outcome = Outcome(job, tasks, {at: done[key] for at, key in enumerate(keys) if key in done})
        for at, run in outcome.runs.items():  # records that its task did not generate may have been changed since
            run.save_objects(task=tasks[at].workflow["task"], config=tasks[at].workflow)
        if done:
            logger.info("%d of %d tasks were finished before, and are not run again.", len(done), len(tasks))
        if waiting := [at for at in range(len(tasks)) if at not in outcome.runs]:
            with _pool(resources, 1 if tasks[-1].warm else len(waiting)) as pool:
                _Dispatch(outcome, keys, site, pool, resources.retries).run(waiting)
        yield outcome
        outcome.check()


class _Dispatch:
    """Keeps the workers busy, and stores each result as it comes."""

    def __init__(self, outcome: Outcome, keys: Sequence[str], site: Site, pool: Pool, retries: int) -> None:
        self.outcome, self.keys, self.site, self.pool, self.retries = outcome, keys, site, pool, retries
        self.waiting: deque[int] = deque()
        self.running: dict[Future[Result], int] = {}
        self.deaths: Counter[int] = Counter()
        self.warned: set[str] = set()

    def run(self, positions: Sequence[int]) -> None:
        logger.info("Running %d tasks, up to %d at a time.", len(positions), self.pool.size)
        self.waiting.extend(positions)
        self._fill()
        while self.running:
            future = wait(self.running, return_when=FIRST_COMPLETED).done.pop()
            at = self.running.pop(future)
            if (result := self._result(future, at)) is not None:
                self._fill()  # before the store is written, so that no worker waits for it
                self._store(at, result)
            self._fill()

    def _fill(self) -> None:
        while self.waiting and len(self.running) < self.pool.size:
            at, earlier = self.waiting[0], None
            if (task := self.outcome.tasks[at]).warm and at:
                if at - 1 not in self.outcome.runs:
                    return
                earlier = read_file(self.outcome.runs[at - 1], MODEL)
            self.running[self.pool.submit(task, self.site, earlier)] = self.waiting.popleft()

    def _result(self, future: "Future[Result]", at: int) -> Result | None:
        """None if the task is to be tried again."""
        if (death := future.exception()) is None:
            return future.result()
        self.deaths[at] += 1
        if self.deaths[at] > self.retries:
            cause = str(death).strip().rpartition("\n")[2]
            error = f"Its worker died at every try. If memory ran out, use fewer --workers. {cause}"
            return Result({LOG: f"{type(death).__name__}: {death}".encode()}, error=error)
        logger.warning("%s: its worker died. Trying again.", self.outcome.tasks[at].name)
        self.waiting.appendleft(at)
        return None

    def _store(self, at: int, result: Result) -> None:
        outcome, name = self.outcome, self.outcome.tasks[at].name
        run = outcome.job.add(name, self.keys[at], result)
        if result.error:
            outcome.errors[at] = result.error
        else:
            outcome.runs[at] = run
        for warning in result.warnings:
            if warning not in self.warned:
                self.warned.add(warning)
                logger.warning(warning)
        ended, verb = len(outcome.runs) + len(outcome.errors), "FAILED" if result.error else "finished"
        logger.info("[%d/%d] %s %s: run %s", ended, len(outcome.tasks), name, verb, run.id[:8])


def _keys(tasks: Sequence[Task], data: str) -> list[str]:
    """For each task, a digest of all that its result depends on."""
    keys: list[str] = []
    for task in tasks:
        config = {**task.workflow["task"], "record": task.records, "qlib": task.workflow.get("qlib_init")}
        keys.append(digest((joblib.hash(config), code_stamp(config), data, keys[-1:] if task.warm else None)))
    return keys


def _site() -> tuple[Site, str]:
    """Also a digest that any change to the data changes."""
    providers = {freq: str(C.dpm.get_data_uri(freq)) for freq in C.dpm.provider_uri}
    side = str(SideStore(current_provider().root).folder.resolve())
    sizes, times = data_stamps(providers, side)
    return Site(os.getcwd(), [os.path.abspath(path) for path in sys.path], providers, side, sizes), times


def _pool(resources: Resources, tasks: int) -> AbstractContextManager[Pool]:
    if resources.ray is None:
        return local_pool(resources, tasks)
    from qlib_ext.experiments.ray_pool import ray_pool

    return ray_pool(resources, tasks)
