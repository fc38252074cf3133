"""A row of results is one workflow with several seeds. Its runs are made once, in the working folder's store."""

import copy
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd
from joblib import Memory
from mlflow import MlflowClient
from ruamel.yaml import YAML

from qlib_ext.data.provider import Provider
from qlib_ext.data.side import SideStore
from qlib_ext.errors import DataError
from qlib_ext.experiments.predict_run import SavedRun
from qlib_ext.host.runs import StoredRun, store_uri, stored_runs

client = cache(MlflowClient)


def kept(function: Callable[..., Any], *arguments: Any) -> Any:
    """``function(*arguments)``, computed once and kept beside the store."""
    return Memory("results_cache", verbose=0).cache(function)(*arguments)


def has_side_data() -> bool:
    return any(SideStore().folder.glob("*.parquet"))


@dataclass(frozen=True)
class Run:
    stored: StoredRun

    @property
    def saved(self) -> SavedRun:
        return SavedRun(self.stored, Path.cwd())

    @property
    def metrics(self) -> dict[str, float]:
        """As logged last, but for ``valid_rank_ic``: the first network's, at its best epoch."""
        store = client(store_uri(Path()))
        curve = [point.value for point in store.get_metric_history(self.stored.id, "valid_rank_ic")]
        return store.get_run(self.stored.id).data.metrics | ({"valid_rank_ic": max(curve)} if curve else {})

    @property
    def options(self) -> dict[str, Any]:
        """The model's, as the run saved them."""
        return self.saved.config["task"]["model"]["kwargs"]

    def grid(self, name: str) -> pd.DataFrame:
        """``pred.pkl`` or ``label.pkl``, by day and stock."""
        return self.saved.load(name).iloc[:, 0].unstack()


@dataclass(frozen=True)
class Row:
    """A workflow, the number of runs wanted of it, and their data.

    Attributes:
        imported: Whether it reads the side data that is imported. If not, it sees none.
        provider: Prices other than Qlib's default ones.
        step: If given, ``qlib-ext roll`` refits it this often.
    """

    config: dict[str, Any]
    count: int = 3
    imported: bool = False
    provider: Path | None = None
    step: str | None = None

    @classmethod
    def read(cls, workflow: Path, **fields: Any) -> "Row":
        return cls(YAML(typ="safe").load(workflow), **fields)

    @property
    def options(self) -> dict[str, Any]:
        return self.config["task"]["model"]["kwargs"]

    @property
    def handler(self) -> dict[str, Any]:
        return self.config["task"]["dataset"]["kwargs"]["handler"]["kwargs"]

    @property
    def seeds(self) -> range:
        """Apart, since each network of an ensemble takes the next seed."""
        networks = self.options.get("n_seeds", 1)
        return range(0, self.count * networks, networks)

    def copy(self, **fields: Any) -> "Row":
        return replace(self, config=copy.deepcopy(self.config), **fields)

    def using(self, **options: Any) -> "Row":
        """A copy with these options of the model."""
        row = self.copy()
        row.options.update(options)
        return row

    def changed(self, assignment: str) -> "Row":
        """A copy with ``OPTION=VALUE``, as on a command line."""
        name, _, value = assignment.partition("=")
        return self.using(**{name: YAML(typ="safe").load(value)})

    def task(self, seed: int) -> dict[str, Any]:
        """It has no report, which sets no figure: ``qlib-ext report`` can add one."""
        task = self.using(seed=seed).config["task"]
        return task | {"record": [record for record in task["record"] if record["class"] != "ReportRecord"]}

    def key(self, seed: int) -> str:
        """The name of the run and its experiment: the workflow's, with a digest of the task and the kind of data."""
        parts = [self.task(seed), self.imported, self.provider is None, self.step]
        digest = hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()
        return f"{self.config['experiment_name']}-{digest[:8]}"

    def run(self, seed: int) -> Run | None:
        name = self.key(seed)
        stored = stored_runs(store_uri(Path())) if Path("mlflow.db").exists() else []
        found = (run for run in stored if run.name.startswith(name) and run.status == "FINISHED" and not run.is_task)
        return next(map(Run, found), None)

    def runs(self) -> list[Run]:
        """Those that have finished."""
        return list(filter(None, map(self.run, self.seeds)))

    def make(self, seed: int) -> Run | None:
        """The seed's run, which is made unless it has finished."""
        if run := self.run(seed):
            return run
        with self.data(), tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "workflow.yaml")
            YAML(typ="safe").dump(self.config | {"experiment_name": self.key(seed), "task": self.task(seed)}, path)
            cpus = os.environ.get("OMP_NUM_THREADS") or str(os.cpu_count())
            rolled = ["qlib-ext", "roll", str(path), "--step", str(self.step), "--workers", "1", "--cpus", cpus]
            program, *words = rolled if self.step else ["qrun", str(path)]
            subprocess.run([Path(sys.executable).with_name(program), *words], check=True)
        return self.run(seed)

    @contextmanager
    def data(self) -> Iterator[None]:
        """Point this process and its children at the row's prices and side data."""
        root = Provider(self.provider).root
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, QLIB_PROVIDER_URI=str(root)):
            if not self.imported:
                os.environ["QLIB_EXT_SIDE_URI"] = empty
            elif not has_side_data():
                raise DataError(f"{SideStore().folder} has no side data. Import it, or set QLIB_EXT_SIDE_URI.")
            yield
