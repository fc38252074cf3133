"""Where tasks run, and what each of them gets."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from qlib_ext.bounds import Count, NotNegative, Whole
from qlib_ext.errors import ConfigError
from qlib_ext.experiments.task import Result, Site, Task

if TYPE_CHECKING:
    from concurrent.futures import Future

OWN_CLUSTER = "local"


@dataclass(frozen=True)
class Resources:
    """docs/research.md gives the defaults for what is None.

    Attributes:
        workers: How many tasks run at once.
        cpus: The threads of a task.
        gpus: A task's share of one GPU. With 0, none is set aside.
        ray: The address of a Ray cluster, or ``OWN_CLUSTER`` to start one. With None, local processes.
        retries: How often a task is started again after its worker has died.
    """

    workers: Count | None = None
    cpus: Count | None = None
    gpus: NotNegative = 0
    ray: str | None = None
    retries: Whole = 2

    def __post_init__(self) -> None:
        if self.gpus > 1:
            raise ConfigError(f"gpus is {self.gpus:g}, but a fit uses one GPU. Give a share of it, up to 1.")


def thread_limits(cpus: int) -> dict[str, str]:
    """As an environment, which libraries read when they are imported."""
    return dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(cpus))


class Pool(Protocol):
    """Workers, of which up to ``size`` may be busy. A future raises only if its worker has died."""

    size: int

    def submit(self, task: Task, site: Site, earlier: bytes | None) -> "Future[Result]": ...
