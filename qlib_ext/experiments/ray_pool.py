"""Workers on a Ray cluster."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import DEFAULT, patch

from qlib_ext.errors import ConfigError
from qlib_ext.experiments.resources import OWN_CLUSTER, Resources
from qlib_ext.experiments.task import Result, Site, Task
from qlib_ext.experiments.worker import perform


class RayPool:
    def __init__(self, resources: Resources, tasks: int) -> None:
        import ray

        self.size, self.cpus = min(resources.workers or tasks, tasks), resources.cpus or 1
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(node.get("CPU", 0) >= self.cpus and node.get("GPU", 0) >= resources.gpus for node in nodes):
            raise ConfigError(
                f"No node of the Ray cluster has a task's {self.cpus} CPUs and {resources.gpus:g} GPUs, so it would "
                "wait for ever. Ask for less, or add a node."
            )
        # The runner retries, in the same way for both kinds of worker.
        self.remote = ray.remote(num_cpus=self.cpus, num_gpus=resources.gpus, max_retries=0)(perform)

    def submit(self, task: Task, site: Site, earlier: bytes | None) -> "Future[Result]":
        return self.remote.remote(task, site, self.cpus, earlier).future()


@contextmanager
def ray_pool(resources: Resources, tasks: int) -> Iterator[RayPool]:
    """Leaving the block ends our tasks, and the cluster only if we started it. A caller's own session is used as is."""
    if find_spec("ray") is None:
        raise ConfigError('Ray is not installed. Run: pip install "qlib_ext[ray]"')
    import ray

    if ray.is_initialized():
        yield RayPool(resources, tasks)
        return
    try:
        _connect(resources.ray)
        yield RayPool(resources, tasks)
    finally:
        ray.shutdown()


def _connect(address: str | None) -> None:
    import ray

    own: dict[str, Any] = {"include_dashboard": False, "resources": {"TPU": 0}} if address == OWN_CLUSTER else {}
    try:
        with no_other_hosts():
            ray.init(address, logging_level=logging.WARNING, log_to_driver=False, **own)
    except (ConnectionError, ValueError) as error:
        raise ConfigError(f'Cannot use Ray at "{address}": {error}. Give HOST:PORT of a running head.') from None


@contextmanager
def no_other_hosts() -> Iterator[None]:
    """Ray nodes that start in this block listen on loopback only, and neither they nor a driver calls anyone else.

    Left alone, Ray finds its address by routing to a public name server, and reports usage. Its API server asks three
    clouds' metadata services where it runs even with usage reports and the dashboard off, and no setting stops that,
    so that process is not started: tasks do not need it. A fourth probe is for TPUs; start nodes with none.
    """
    from ray._private import node, ray_constants

    environment = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, environment),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Tasks need neither the autoscaler nor the relay of workers' output, each a process that takes time to start.
        patch.multiple(node.Node, start_api_server=DEFAULT, start_monitor=DEFAULT, start_log_monitor=DEFAULT),
    ):
        yield
