import copy
import datetime
from functools import cache
from pathlib import Path

import pytest

WORKFLOWS = Path(__file__).resolve().parents[2] / "workflows"
SHIPPED = sorted(path.stem for path in WORKFLOWS.glob("*.yaml"))
SEGMENTS = {
    "train": ("2016-08-01", "2016-10-26"),
    "valid": ("2016-11-01", "2016-11-25"),
    "test": ("2016-12-01", "2016-12-30"),
}
TINY = {"hidden_size": 4, "n_epochs": 1, "epoch_steps": 2, "n_seeds": 1, "groups": 1, "GPU": -1}


@pytest.fixture(scope="session")
def shipped():
    """Reads a shipped workflow, with a tiny network."""
    from qlib_ext.experiments.workflow import load_workflow

    loaded = cache(load_workflow)

    def read(name):
        config = copy.deepcopy(loaded(WORKFLOWS / f"{name}.yaml"))
        model = config["task"]["model"]
        if model["module_path"].startswith("qlib_ext"):
            model["kwargs"] |= TINY | {"stretch": 8, "warmup": 4}
        return config

    return read


@pytest.fixture(scope="session")
def short(shipped):
    """Reads a shipped workflow, with a few months of the simulated market, a short label and only its signal."""

    def read(name, **handler):
        config = shipped(name)
        task = config["task"]
        dates = {name: tuple(map(datetime.date.fromisoformat, days)) for name, days in SEGMENTS.items()}
        (first, fitted), last = dates["train"], dates["test"][1]
        keys = {"start_time": first, "end_time": last, "fit_start_time": first, "fit_end_time": fitted}
        task["dataset"]["kwargs"]["segments"] = dates
        task["dataset"]["kwargs"]["handler"]["kwargs"] |= keys | {"label": ["Ref($close, -2)/Ref($close, -1) - 1"]}
        task["dataset"]["kwargs"]["handler"]["kwargs"] |= handler
        task["record"] = task["record"][:1]
        return config

    return read


@pytest.fixture
def files():
    """Gives the content of every file under some folders."""
    return lambda *folders: {path: path.read_bytes() for own in folders for path in own.rglob("*") if path.is_file()}
