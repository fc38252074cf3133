"""Runs in MLflow: the experiment manager that our workflows name, and the run in progress."""

import logging
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

from qlib.config import C
from qlib.workflow import R
from qlib.workflow.exp import MLflowExperiment
from qlib.workflow.expm import MLflowExpManager
from qlib.workflow.recorder import MLflowRecorder, Recorder

from qlib_ext.data.provider import Provider
from qlib_ext.data.side import SideStore
from qlib_ext.errors import DataError, QlibExtError
from qlib_ext.host.collector import spared_under_qrun
from qlib_ext.host.quiet import quieten_libraries
from qlib_ext.host.store import prepare_store

logger = logging.getLogger(__name__)

STORE = "sqlite:///mlflow.db"
MIGRATION_LOGGERS = (
    "alembic.runtime.migration",
    "89d4b8295536_create_latest_metrics_table_py",
    "2b4d017a5e9b_add_model_registry_tables_to_db_py",
)


def active_recorder() -> Recorder | None:
    """The run in progress. ``R.get_recorder`` would create an experiment, and fails before ``qlib.init``."""
    experiment = R.exp_manager.active_experiment if C.registered else None
    return None if experiment is None else experiment.active_recorder


class ExpManager(MLflowExpManager):
    """Qlib's manager on a SQLite store, which current MLflow requires, with named runs and a quiet console.

    Qlib builds it inside ``qlib.init``, so it is also the first place that can say that there is no data.

    Args:
        side_data: Kinds that the records need. Qlib makes records after the fit, too late for them to say so.
    """

    def __init__(self, uri: str = STORE, default_exp_name: str = "Experiment", side_data: Sequence[str] = ()) -> None:
        if uri == STORE:
            uri = f"sqlite:///{Path('mlflow.db').resolve()}"  # the store stays put if the program changes folder
        super().__init__(uri, default_exp_name)
        _quieten()
        _report_errors_briefly()
        self.provider = Provider(C.dpm.get_data_uri("day"))
        if lacking := [kind for kind in side_data if not SideStore(self.provider.root).has(kind)]:
            commands = ", ".join(f'"qlib-ext data import {kind} FILE"' for kind in lacking)
            raise DataError(f"This workflow needs side data that {self.provider.root} lacks. Run {commands}.")

    def get_exp(
        self,
        *,
        experiment_id: str | None = None,
        experiment_name: str | None = None,
        create: bool = True,
        start: bool = False,
    ) -> MLflowExperiment:
        """Stock models log through ``R``, which starts a run if there is none. That run is to be ours too."""
        if start and create and self.active_experiment is None:
            return self.start_exp(experiment_id=experiment_id, experiment_name=experiment_name)
        return super().get_exp(experiment_id=experiment_id, experiment_name=experiment_name, create=create, start=start)

    def _start_exp(
        self,
        *,
        experiment_id: str | None = None,
        experiment_name: str | None = None,
        recorder_id: str | None = None,
        recorder_name: str | None = None,
        resume: bool = False,
    ) -> MLflowExperiment:
        _report_errors_briefly()  # qlib.init has put its own hook in since
        with spared_under_qrun():
            prepare_store(self.uri)
            found = self._experiment(experiment_id, experiment_name or self._default_exp_name)
        if recorder_name is None and not resume:
            recorder_name = found.name + " (SIMULATED)" * self.provider.simulated
        self.active_experiment = _Experiment(found.id, found.name, self.uri)
        recorder = self.active_experiment.start(recorder_id=recorder_id, recorder_name=recorder_name, resume=resume)
        recorder.set_tags(simulated=str(self.provider.simulated).lower(), provider=str(self.provider.root))
        if self.provider.simulated:
            logger.warning("This run is on a SIMULATED market (%s). It says nothing of real ones.", self.provider.root)
        return self.active_experiment

    def _experiment(self, number: str | None, name: str) -> Any:
        if number is None and self.client.get_experiment_by_name(name) is None:
            return self.create_exp(name)  # Qlib would warn about this, the ordinary first run
        return self._get_or_create_exp(experiment_id=number, experiment_name=name)[0]


class _Experiment(MLflowExperiment):
    def create_recorder(self, recorder_name: str | None = None) -> MLflowRecorder:
        return _Recorder(self.id, self._uri, recorder_name)


class _Recorder(MLflowRecorder):
    def _log_uncommitted_code(self) -> None:
        """Outside a repository, each of Qlib's three git commands would print its whole manual."""
        if subprocess.run("git rev-parse --show-toplevel", shell=True, capture_output=True).returncode == 0:
            super()._log_uncommitted_code()


def _quieten() -> None:
    """Leave the console to our own few lines, and to whatever ``logging_level`` asks of Qlib."""
    quieten_libraries()
    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # As it makes a store, MLflow 2 sets alembic back to INFO and gives the root logger a handler.
    for name in MIGRATION_LOGGERS:
        logging.getLogger(name).addFilter(_is_warning)
    for handler in logging.getLogger("qlib").handlers:
        handler.setLevel(C.logging_level)  # modules that Qlib imports later set their own loggers back to INFO
    ours = logging.getLogger("qlib_ext")
    if not ours.hasHandlers():
        ours.addHandler(logging.StreamHandler())
        ours.setLevel(logging.INFO)
        ours.propagate = False  # or that handler would repeat each line


def _is_warning(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING


def _report_errors_briefly() -> None:
    """Our errors say what to do, and a traceback would bury that."""
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, QlibExtError):
            print(f"Error: {error}", file=sys.stderr)
        else:
            previous(kind, error, traceback)

    if previous.__module__ != __name__:
        sys.excepthook = hook
