"""Tiny workflows on the simulated market, a store, and one worker process for all the tests that need no other."""

import shutil
from contextlib import nullcontext
from datetime import date
from pathlib import Path

import pytest
from mlflow import MlflowClient

from qlib_ext.experiments import runner
from qlib_ext.experiments.local_pool import local_pool
from qlib_ext.experiments.resources import Resources
from qlib_ext.experiments.workflow import init_qlib


@pytest.fixture
def store(empty_store, tmp_path):
    return MlflowClient(f"sqlite:///{shutil.copy(empty_store, tmp_path)}")


@pytest.fixture(scope="package")
def warm_worker():
    with local_pool(Resources(workers=1, cpus=1), 1) as pool:
        yield pool


@pytest.fixture
def worker(warm_worker, monkeypatch):
    """Spares each job the imports of a new process."""
    monkeypatch.setattr(runner, "local_pool", lambda *_: nullcontext(warm_worker))


@pytest.fixture
def workflow(market, store, monkeypatch):
    """With Qlib initialised for it."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    handler = {
        "instruments": [f"SH6000{number:02}" for number in range(20)],
        "start_time": date(2016, 3, 1),
        "end_time": date(2017, 3, 31),
        "fit_start_time": date(2016, 3, 1),
        "fit_end_time": date(2016, 8, 31),
        "infer_processors": [{"class": "ZScoreNorm", "kwargs": {"fields_group": "feature"}}, {"class": "Fillna"}],
        "learn_processors": [{"class": "DropnaLabel"}],
        "label": ["Ref($close, -2) / Ref($close, -1) - 1"],
    }
    dataset = {
        "handler": {"class": "Alpha360", "module_path": "qlib_ext.handlers", "kwargs": handler},
        "segments": {
            "train": [date(2016, 3, 1), date(2016, 8, 31)],
            "valid": [date(2016, 9, 1), date(2016, 12, 31)],
            "test": [date(2017, 1, 1), date(2017, 3, 31)],
        },
    }
    config = {
        "experiment_name": "tiny",
        "sys": {"path": [str(Path(__file__).parent)]},
        "qlib_init": {"provider_uri": str(market), "region": "cn", "logging_level": "WARNING", "kernels": 1},
        "task": {
            "model": {"class": "Probe", "module_path": "probe", "kwargs": {}},
            "dataset": {"class": "DatasetH", "module_path": "qlib.data.dataset", "kwargs": dataset},
            "record": [{"class": "SignalRecord", "module_path": "qlib.workflow.record_temp"}],
        },
    }
    init_qlib(config)
    return config


@pytest.fixture
def runs(store):
    """The finished or failed runs of an experiment, by name."""

    def named(experiment):
        found = store.search_runs([store.get_experiment_by_name(experiment).experiment_id], order_by=["start_time"])
        return {run.info.run_name.removesuffix(" (SIMULATED)"): run for run in found}

    return named
