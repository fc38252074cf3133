"""The one function that workers run, in local processes and on Ray alike."""

import copy
import io
import logging
import os
import pickle
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from logging.handlers import BufferingHandler
from pathlib import Path

from qlib.utils import flatten_dict, init_instance_by_config
from qlib.workflow import R
from qlib.workflow.record_temp import SignalRecord
from qlib.workflow.recorder import MLflowRecorder

from qlib_ext.errors import DataError, QlibExtError
from qlib_ext.experiments import fitting
from qlib_ext.experiments.resources import thread_limits
from qlib_ext.experiments.stamps import data_stamps
from qlib_ext.experiments.task import DATASET, LOG, MODEL, VALID_SCORES, Result, Site, Task
from qlib_ext.experiments.workflow import init_qlib, manager
from qlib_ext.host import tracking
from qlib_ext.host.quiet import quieten_libraries


def perform(task: Task, site: Site, cpus: int, earlier: bytes | None) -> Result:
    """Run a task into a scratch store of its own, and return what that holds. A failure is a result too.

    Args:
        earlier: The pickled model to start from.
    """
    quieten_libraries()
    result = Result()
    with tempfile.TemporaryDirectory(prefix="qlib-ext-task-") as scratch, _captured(result):
        try:
            _settle(task, site, cpus, Path(scratch))
            with R.start(experiment_name="task"):
                recorder, started = R.get_recorder(), time.perf_counter()
                _run(task, recorder, earlier)
                recorder.log_metrics(task_seconds=time.perf_counter() - started)
            _collect(recorder, Path(scratch, "files"), result)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            result.error = str(error) if isinstance(error, QlibExtError) else f"{type(error).__name__}: {error}".strip()
    return result


def _settle(task: Task, site: Site, cpus: int, scratch: Path) -> None:
    """Take on the driver's folders, and start Qlib."""
    if os.path.isdir(site.folder):
        os.chdir(site.folder)
    sys.path += [path for path in site.paths if path not in sys.path]
    if data_stamps(site.providers, site.side)[0] != site.sizes:
        raise DataError(
            f"The data on {socket.gethostname()} is not what the driver started with. Every node needs the same files "
            f"in {', '.join(site.providers.values())} and {site.side}, and they must not change during the job."
        )
    # A scratch store of plain files needs no tables set up, and no waiting for the disk.
    os.environ.update(thread_limits(cpus), QLIB_EXT_SIDE_URI=site.side, MLFLOW_ALLOW_FILE_STORE="true")
    store = manager((scratch / "store").as_uri())
    init_qlib(task.workflow, provider_uri=dict(site.providers), exp_manager=store, kernels=cpus)


def _run(task: Task, recorder: MLflowRecorder, earlier: bytes | None) -> None:
    config = copy.deepcopy(task.workflow["task"])  # Qlib's handlers write into theirs
    recorder.log_params(**flatten_dict(config))
    recorder.save_objects(task=config, config=task.workflow)
    recorder.set_tags(hostname=socket.gethostname())
    model = init_instance_by_config(config["model"])
    if task.warm:
        fitting.check_warm_start(model)
    dataset = init_instance_by_config(config["dataset"])
    model = fitting.fit(model, dataset, config.get("reweighter"), earlier and pickle.loads(earlier))
    dataset.config(dump_all=False, recursive=True)
    recorder.save_objects(**{MODEL: model, DATASET: dataset})
    SignalRecord(model, dataset, recorder).generate()
    if "valid" in dataset.segments:
        recorder.save_objects(**{VALID_SCORES: fitting.scores(model, dataset, dataset.segments["valid"])})
    fitting.generate(task.records, config, recorder, model=model, dataset=dataset)


def _collect(recorder: MLflowRecorder, folder: Path, result: Result) -> None:
    folder.mkdir()
    recorder.download_artifact("", str(folder))
    files = (path for path in folder.rglob("*") if path.is_file())
    result.files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
    data = recorder.client.get_run(recorder.id).data
    points = (point for name in data.metrics for point in recorder.client.get_metric_history(recorder.id, name))
    result.metrics = [(point.key, point.value, point.step) for point in points]
    result.params = data.params
    result.tags = {name: value for name, value in data.tags.items() if not name.startswith("mlflow.")}


@contextmanager
def _captured(result: Result) -> Iterator[None]:
    """Put all output in the result's log, and keep for the driver those of our warnings that it has not given."""
    log, ours = io.StringIO(), logging.getLogger("qlib_ext")
    warnings = BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    ours.handlers, ours.propagate = [logging.StreamHandler(log), warnings], False
    ours.setLevel(logging.INFO)
    with redirect_stdout(log), redirect_stderr(log):
        yield
    result.files[LOG] = log.getvalue().encode(errors="replace")
    result.warnings = [record.getMessage() for record in warnings.buffer if record.name != tracking.__name__]
