"""A job in the store: one parent run, with a run nested in it for each task. Only the driver writes these."""

import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run
from qlib.workflow import R
from qlib.workflow.recorder import MLflowRecorder, Recorder

from qlib_ext.experiments import composite
from qlib_ext.experiments.task import DATASET, MODEL, Result
from qlib_ext.host.runs import ARGV, PARENT, TASK_KEY, search

JOB_KEY = "job_key"
FITTED = (MODEL, DATASET)


class Job:
    """``recorder`` is the parent run."""

    def __init__(self, recorder: MLflowRecorder) -> None:
        self.recorder, self.client = recorder, recorder.client

    def adopt(self, keys: Collection[str]) -> dict[str, MLflowRecorder]:
        """The runs of these tasks that an unfinished job has finished, by key. They now belong to this one."""
        runs = list(search(self.client, [self.recorder.experiment_id]))
        jobs = {run.info.run_id for run in runs if JOB_KEY in run.data.tags and not _finished(run)}
        done = (run for run in runs if _finished(run) and run.data.tags.get(PARENT) in jobs)
        found = {run.data.tags[TASK_KEY]: run for run in done if run.data.tags.get(TASK_KEY) in keys}
        for run in found.values():
            self.client.set_tag(run.info.run_id, PARENT, self.recorder.id)
        return {key: _recorder(self.client, run.info.run_id) for key, run in found.items()}

    def add(self, name: str, key: str, result: Result) -> MLflowRecorder:
        """A task's run. Its status is written last, so that a half-written one is never taken for finished."""
        name += " (SIMULATED)" * (result.tags.get("simulated") == "true")
        tags = result.tags | {PARENT: self.recorder.id, TASK_KEY: key}
        run, now = self.client.create_run(self.recorder.experiment_id, tags=tags, run_name=name), time.time()
        metrics = [Metric(metric, value, int(now * 1000), step) for metric, value, step in result.metrics]
        params = [Param(*item) for item in (result.params | {ARGV: " ".join(sys.argv)}).items()]
        self.client.log_batch(run.info.run_id, metrics, params)
        with tempfile.TemporaryDirectory() as scratch:
            for path, content in result.files.items():
                Path(scratch, path).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, path).write_bytes(content)
            self.client.log_artifacts(run.info.run_id, scratch)
        self.client.set_terminated(run.info.run_id, Recorder.STATUS_FA if result.error else Recorder.STATUS_FI)
        return _recorder(self.client, run.info.run_id)

    def keep(self, source: MLflowRecorder, *names: str) -> None:
        """Copy into the parent those of these files that a run has."""
        with tempfile.TemporaryDirectory() as scratch:
            for name in set(names).intersection(source.list_artifacts()):
                source.download_artifact(name, scratch)
            self.recorder.save_objects(local_path=scratch)

    def describe(self, name: str, **contents: Any) -> None:
        self.client.log_text(self.recorder.id, composite.to_text(**contents), name)


@contextmanager
def open_job(experiment: str, key: str) -> Iterator[Job]:
    """The unfinished job with this key, else a new one. It is finished only if the block ends well."""
    client = R.exp_manager.client
    found = client.get_experiment_by_name(experiment)
    same = search(client, [found.experiment_id], f"tags.{JOB_KEY} = '{key}'") if found else ()
    number = next((run.info.run_id for run in same if not _finished(run)), None)
    if number is None:
        # The manager names and tags the run. It stays open but not active, like one that a crash left behind.
        number = R.start_exp(experiment_name=experiment).active_recorder.id
        R.set_tags(**{JOB_KEY: key})
        R.end_exp(Recorder.STATUS_R)
    client.update_run(number, Recorder.STATUS_R)
    status = Recorder.STATUS_FA
    try:
        yield Job(_recorder(client, number))
        status = Recorder.STATUS_FI
    finally:
        client.set_terminated(number, status)


def read_file(recorder: MLflowRecorder, name: str) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        return Path(recorder.download_artifact(name, scratch)).read_bytes()


def _finished(run: Run) -> bool:
    return run.info.status == Recorder.STATUS_FI


def _recorder(client: MlflowClient, number: str) -> MLflowRecorder:
    run = client.get_run(number)
    return MLflowRecorder(run.info.experiment_id, client.tracking_uri, mlflow_run=run)
