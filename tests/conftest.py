"""Shared fixtures. This file imports no Qlib at the top, so that the core's tests run where only torch is installed."""

import gc
import os
from pathlib import Path

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that torch, Qlib and MLflow imported


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Keep every test away from the user's data and working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QLIB_PROVIDER_URI", str(tmp_path / "no_data"))
    monkeypatch.delenv("QLIB_EXT_SIDE_URI", raising=False)


@pytest.fixture(scope="session")
def shared():
    """Real vendor files, which are not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("no real data beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """The folder of a small simulated provider with side data. Copy it before changing it."""
    from qlib_ext.data.simulate import simulate

    root = tmp_path_factory.mktemp("market") / "data"
    simulate(root, stocks=120, start="2014-01-01", end="2017-12-31", seed=0)
    return root


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """An ``mlflow.db`` to copy. Making MLflow's tables is slow, so do it once."""
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def use_provider(tmp_path):
    """Point Qlib at a data folder, with a run store of the test's own."""
    qlib = pytest.importorskip("qlib")

    def init(root):
        store = {"uri": f"sqlite:///{tmp_path}/mlflow.db", "default_exp_name": "test"}
        manager = {"class": "MLflowExpManager", "module_path": "qlib.workflow.expm", "kwargs": store}
        qlib.init(provider_uri=str(root), region="cn", kernels=1, logging_level="WARNING", exp_manager=manager)

    yield init
    if qlib.config.C.registered:
        qlib.workflow.R.end_exp()  # stock models start a run if there is none
