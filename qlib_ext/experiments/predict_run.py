"""A finished run's model and dataset, read straight from the store's files. Nothing is written there."""

import os
import pickle
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd
from qlib.utils.mod import get_module_by_module_path

from qlib_ext.data.provider import Provider
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.experiments import composite
from qlib_ext.experiments.task import DATASET, MODEL
from qlib_ext.host.artifacts import read_plain
from qlib_ext.host.runs import PARENT, StoredRun, listed, named_run, store_uri, stored_runs
from qlib_ext.host.task import backtest_settings, part, texts
from qlib_ext.host.untracked import init_untracked
from qlib_ext.portfolio.settings import Settings


@dataclass(frozen=True)
class SavedRun:
    """``home`` is the folder of the store, in which ``qrun`` ran."""

    stored: StoredRun
    home: Path

    @classmethod
    def find(cls, store: Path, wanted: str | None) -> "SavedRun":
        """The run with this id, start of an id, or name; with None, the newest that finished and has a model."""
        uri, store = store_uri(store), store.expanduser().resolve()
        home = store.parent if store.is_file() or store.name == "mlruns" else store
        runs = stored_runs(uri)
        if wanted is None:
            finished = (cls(run, home) for run in runs if run.status == "FINISHED" and not run.is_task)
            if (newest := next((run for run in finished if run.has_model), None)) is None:
                raise DataError(f"None of the {len(runs)} runs in {uri} finished with a saved model. Run qrun first.")
            return newest
        run = cls(named_run(runs, wanted, uri), home)
        if not run.has_model:
            nested = [child for child in runs if child.tags.get(PARENT) == run.stored.id]
            advice = f"Name one of its nested runs:{listed(nested)}" if nested else "Name a run that qrun finished."
            raise DataError(f"{run} has no {MODEL} and {DATASET} on this machine, in {run.folder}. {advice}")
        return run

    def __str__(self) -> str:
        return f"Run {self.stored.id[:8]} ({self.stored.name})"

    @cached_property
    def folder(self) -> Path:
        """MLflow records a whole path, which is out of date once the store has been moved or copied."""
        uri = self.stored.artifact_uri
        recorded = Path(url2pathname(urlparse(uri).path) if uri.startswith("file:") else uri)
        beside = self.home.joinpath("mlruns", *recorded.parts[-3:])
        return beside if beside.is_dir() else recorded

    @property
    def has_model(self) -> bool:
        """Its own or, if it is a blend, those of its parts."""
        return bool(self.parts) or ((self.folder / MODEL).is_file() and (self.folder / DATASET).is_file())

    @cached_property
    def parts(self) -> dict[str, float]:
        """The weight of each run in a blend, by id. Any other run has none."""
        listing = composite.read(self.folder / composite.PARTS) or {"parts": []}
        return {each["run"]: each["weight"] for each in listing["parts"]}

    def window(self, day: pd.Timestamp) -> str | None:
        """If this run was rolled, the id of the last window to start by ``day``: a later one has seen that day."""
        if (listing := composite.read(self.folder / composite.WINDOWS)) is None:
            return None
        first, *later = listing["windows"]
        return [first, *(each for each in later if pd.Timestamp(each["test"][0]) <= day)][-1]["run"]

    @cached_property
    def config(self) -> Mapping[str, Any]:
        """The plain values of the workflow."""
        return read_plain(self.folder / "config") if (self.folder / "config").is_file() else {}

    @cached_property
    def task(self) -> Mapping[str, Any]:
        return self.load("task") or {}

    @cached_property
    def settings(self) -> Settings | None:
        """Those of the run's TopK backtest, if it had one."""
        return backtest_settings(self.load("portfolio_analysis/backtest_summary.pkl"), self.task)

    def load(self, name: str) -> Any:
        """One of the run's pickles, or None."""
        if not (self.folder / name).is_file():
            return None
        try:
            with open(self.folder / name, "rb") as file:
                return pickle.load(file)
        except (ImportError, AttributeError) as error:
            raise DataError(f"{self} needs code that cannot be found ({error}). Put it on PYTHONPATH.") from error
        except (pickle.UnpicklingError, EOFError) as error:
            raise DataError(f"{self.folder / name} is damaged ({error}). Run its workflow again.") from error

    def start_qlib(self, chosen: Path | None) -> Provider:
        """Start Qlib as the run's workflow did, with the user's own code in reach, but with no store.

        The data is ``chosen``, else the workflow's own, else ``QLIB_PROVIDER_URI``, else what the run was made on.
        """
        qlib_init = part(self.config, "qlib_init") or {}
        own = qlib_init.get("provider_uri")
        named = part(own, "day") or own
        named = self.home / Path(named).expanduser() if isinstance(named, str) else None
        provider = Provider(chosen or named or os.environ.get("QLIB_PROVIDER_URI") or self.stored.tags.get("provider"))
        if self.stored.tags.get("simulated") == "true" and not provider.simulated:
            raise ConfigError(f"{self} learnt a simulated market, but {provider.root} is real. Change --provider.")
        self._reach_own_code(self.config)
        root = str(provider.root)
        init_untracked(qlib_init, {**own, "day": root} if isinstance(own, dict) else root)
        return provider

    def _reach_own_code(self, config: Any) -> None:
        """Pickles name classes by module, so the workflow's ``sys`` folders and ``.py`` files must be known again."""
        files = [word for word in (self.stored.command or "").split() if word.endswith((".yaml", ".yml"))]
        beside = (self.home / files[0]).parent if files else self.home
        for key, base in (("path", self.home), ("rel_path", beside)):
            folders = part(config, "sys", key) or []
            sys.path.extend(str(base / folder) for folder in ([folders] if isinstance(folders, str) else folders))
        for key, module in set(texts(config)):
            if key == "module_path" and module.endswith(".py") and Path(module).is_file():
                get_module_by_module_path(module)
