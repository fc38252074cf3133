"""The factor study as a Qlib record."""

import json
import math
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from qlib.workflow.record_temp import RecordTemp
from qlib.workflow.recorder import Recorder

from qlib_ext.analysis.checks import or_none
from qlib_ext.analysis.factor import Tables
from qlib_ext.analysis.options import FactorOptions
from qlib_ext.analysis.signal import Signal
from qlib_ext.errors import check_format
from qlib_ext.host import artifacts
from qlib_ext.host.metrics import log_metrics
from qlib_ext.host.options import names, refuse_unknown
from qlib_ext.host.provider import current_provider
from qlib_ext.host.quiet import quieten_libraries
from qlib_ext.report.study import study

FORMAT = 1
CONTENTS = "tables.json"


class FactorRecord(RecordTemp):
    """IC, precision, group tests and styles of a run's ``pred.pkl``, judged by its ``label.pkl`` if it has one.

    Saves each table as ``factor/<name>.parquet`` and logs the main figures as ``factor.<name>``.

    Args:
        skip_existing: Do nothing if the run already has the tables.
        model: Not needed. ``qrun`` offers it, with ``dataset``, to every record.
        options: Those of ``FactorOptions``.
    """

    artifact_path = "factor"

    def __init__(
        self, recorder: Recorder, skip_existing: bool = False, model: Any = None, dataset: Any = None, **options: Any
    ) -> None:
        super().__init__(recorder)
        refuse_unknown("FactorRecord", options, [*names(FactorOptions), "skip_existing"])
        self.options = FactorOptions(**{name: or_none(value) for name, value in options.items()})
        self.skip_existing = skip_existing

    def generate(self, **kwargs: Any) -> Tables:
        quieten_libraries()
        if self.skip_existing and (saved := self.saved()) is not None:
            return saved
        provider = current_provider()
        signal = Signal.of(artifacts.load_predictions(self.recorder, "FactorRecord"), provider)
        tables = study(signal, provider, self.options, artifacts.load(self.recorder, "label.pkl"))
        self._save(tables)
        log_metrics(self.recorder, _metrics(tables))
        return tables

    def saved(self) -> Tables | None:
        """The tables that ``generate`` saved in this run, or None if it has not run."""
        if (contents := self._contents()) is None:
            return None
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(self.recorder.download_artifact(self.artifact_path, scratch))
            return {name: pd.read_parquet(folder / f"{name}.parquet") for name in contents["tables"]}

    def saved_options(self) -> FactorOptions | None:
        """The options that the saved tables were made with, or None if there are none."""
        return None if (contents := self._contents()) is None else FactorOptions(**contents.get("options", {}))

    def list(self) -> list[str]:
        return [CONTENTS]

    def _contents(self) -> dict[str, Any] | None:
        if self.get_path(CONTENTS) not in self.recorder.list_artifacts(self.artifact_path):
            return None
        with tempfile.TemporaryDirectory() as scratch:
            contents = json.loads(Path(self.recorder.download_artifact(self.get_path(CONTENTS), scratch)).read_text())
        check_format(f"The factor analysis of run {self.recorder.id}", contents["format"], FORMAT)
        return contents

    def _save(self, tables: Tables) -> None:
        obsolete = set((self._contents() or {}).get("tables", ())) - tables.keys()
        contents = {"format": FORMAT, "tables": list(tables), "options": asdict(self.options)}
        with tempfile.TemporaryDirectory() as scratch:
            for name, table in tables.items():
                table.to_parquet(Path(scratch, f"{name}.parquet"))
            self.save(local_path=scratch)
            # The list goes last, so that an interrupted first save is not taken for a whole one.
            Path(scratch, CONTENTS).write_text(json.dumps(contents, default=int))
            self.save(local_path=Path(scratch, CONTENTS))
        artifacts.delete(self.recorder, self.artifact_path, (f"{name}.parquet" for name in obsolete))


def _metrics(tables: Tables) -> dict[str, float]:
    """The main figures, under names that MLflow accepts: no user's text, and no ``@``."""
    figures = dict(tables["ic"].loc["all", ["ic", "ic_se", "icir", "rank_ic", "rank_ic_se", "rank_icir"]])
    figures["tradable_rank_ic"] = tables["tradable_ic"].loc["all", "rank_ic"]
    figures |= {f"rank_ic_{days}d": value for days, value in tables["ic_by_horizon"]["rank_ic"].items()}
    for name in ("precision", "map", "mrr"):
        figures |= {f"{name}_at_{k}": value for k, value in tables["precision"][name].items()}
    if "ic_by_universe" in tables:
        figures |= {f"rank_ic_{name.lower()}": value for name, value in tables["ic_by_universe"]["rank_ic"].items()}
    if "neutral_ic" in tables:
        figures["neutral_rank_ic"] = tables["neutral_ic"]["rank_ic"].iloc[-1]
    if "groups_by_universe" in tables:
        figures |= dict(tables["groups_by_universe"].loc["all"].drop(["groups", "days"]))
    return {f"factor.{name}": float(value) for name, value in figures.items() if math.isfinite(value)}
