"""Finished runs as one signal, weighted on their validation days."""

from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from qlib.workflow.recorder import MLflowRecorder

from qlib_ext.analysis.blend import blend_weights, blended
from qlib_ext.analysis.checks import or_none
from qlib_ext.analysis.ic import rank_ic
from qlib_ext.analysis.performance import mean
from qlib_ext.analysis.signal import Signal
from qlib_ext.data.panel import row_index
from qlib_ext.data.provider import Provider, is_index
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.experiments import composite, fitting
from qlib_ext.experiments.job import open_job
from qlib_ext.experiments.predict import narrow
from qlib_ext.experiments.predict_run import SavedRun
from qlib_ext.experiments.stamps import digest
from qlib_ext.experiments.task import DATASET, MODEL, VALID_SCORES
from qlib_ext.experiments.validation import label_horizon, on_grid, tradable_returns, validation_days
from qlib_ext.experiments.windows import Window, dates, segments_of
from qlib_ext.experiments.workflow import init_qlib, manager
from qlib_ext.handlers.pipeline import day_range
from qlib_ext.host.metrics import log_metrics
from qlib_ext.host.runs import store_uri
from qlib_ext.host.task import part

EXPERIMENT, MAX_PARTS = "blend", 20


@dataclass(frozen=True)
class _Part:
    run: SavedRun
    scores: Signal
    window: Window
    horizon: int

    @classmethod
    def of(cls, run: SavedRun, provider: Provider) -> "_Part":
        if run.parts:
            raise ConfigError(f"{run} is a blend, whose weights have seen the validation days. Name its parts.")
        if (predictions := run.load("pred.pkl")) is None:
            raise DataError(f"{run} has no pred.pkl. Run its workflow with SignalRecord.")
        scores, window = Signal.of(predictions, provider), segments_of(run.task, provider.calendar)
        if "valid" not in window:
            raise ConfigError(f"{run} has no valid segment, on which weights are chosen. Run it again with one.")
        return cls(run, scores, window, label_horizon(scores, run.load("label.pkl"), provider))

    def validation_scores(self, days: pd.DatetimeIndex, provider: Provider) -> Signal:
        """``qrun`` saves none, so its model scores the days now, with the statistics of its fit."""
        if (scores := self.run.load(VALID_SCORES)) is None:
            self.run.start_qlib(provider.root)
            model, dataset = self.run.load(MODEL), self.run.load(DATASET)
            narrow(dataset, provider, days[0], days[-1])
            scores = fitting.scores(model, dataset, (days[0], days[-1]))
        return Signal.of(scores, provider)


def blend(
    names: Sequence[str], store: Path = Path(), horizon: int | None = None, data: Path | None = None
) -> MLflowRecorder:
    """A new run in the store, on the days that all the named runs score, with the first one's stocks and records.

    This starts Qlib anew, and prints the weights.

    Args:
        horizon: The days of the tradable return that the weights serve. By default, those of the shortest label.
        data: The market data, instead of that of the runs.
    """
    runs, provider = _find(names, store, data)
    parts, calendar = [_Part.of(run, provider) for run in runs], provider.calendar
    horizon = horizon or min(each.horizon for each in parts)
    days, stocks, scores = _shared([each.scores for each in parts], None)
    windows, horizons = [each.window for each in parts], [each.horizon for each in parts]
    valid = validation_days(windows, horizons, horizon, calendar.get_loc(days[0]), calendar)
    valid, valid_stocks, earlier = _shared([each.validation_scores(valid, provider) for each in parts], valid)
    returns = tradable_returns(provider, valid, valid_stocks, horizon)
    weights = blend_weights(earlier, returns)

    table = pd.DataFrame({"run": [run.stored.id for run in runs], "name": [run.stored.name for run in runs]})
    table = table.assign(weight=weights, valid_rank_ic=[mean(rank_ic(own, returns)) for own in earlier])
    table["coverage"] = [np.isfinite(own).sum() / np.isfinite(scores[0]).sum() for own in scores]
    together = mean(rank_ic(blended(earlier, weights), returns))
    print(f"Weights from {len(valid)} days, {valid[0]:%Y-%m-%d} to {valid[-1]:%Y-%m-%d}, for the {horizon}-day return:")
    print(table.assign(run=table["run"].str[:8]).round(4).to_string(index=False))
    print(f"The blend's Rank IC on those days is {together:.4f}.")

    own = {"provider_uri": str(provider.root.resolve()), "exp_manager": manager(store_uri(store))}
    init_qlib(runs[0].config, **own)
    # MLflow puts a new experiment's files under the working folder.
    with chdir(runs[0].home), open_job(EXPERIMENT, digest((list(table["run"]), horizon))) as job:
        signal, task = blended(scores, weights), _task(parts, days, calendar)
        rows, labels = np.isfinite(signal), tradable_returns(provider, days, stocks, horizon)
        index = row_index(days, stocks, rows)
        tables = {"pred.pkl": {"score": signal[rows]}, "label.pkl": {"LABEL0": labels[rows]}}
        job.recorder.save_objects(task=task, **{name: pd.DataFrame(own, index) for name, own in tables.items()})
        if runs[0].config:
            job.recorder.save_objects(local_path=runs[0].folder / "config")
        span = [valid[0].date(), valid[-1].date()]
        job.describe(composite.PARTS, horizon=horizon, validation=span, parts=table.to_dict("records"))
        log_metrics(job.recorder, {"blend.valid_rank_ic": together})
        fitting.generate(task["record"], task, job.recorder)
    return job.recorder


def _find(names: Sequence[str], store: Path, data: Path | None) -> tuple[list[SavedRun], Provider]:
    if not 2 <= len(names) <= MAX_PARTS:
        raise ConfigError(f"Give from 2 to {MAX_PARTS} runs to blend, not {len(names)}.")
    runs = [SavedRun.find(store, name) for name in names]
    if len({run.stored.id for run in runs}) < len(runs):
        raise ConfigError(f"A run is named twice among {', '.join(names)}. Name each once.")
    made_on = {run.stored.tags["provider"] for run in runs if "provider" in run.stored.tags}
    if data is None and len(made_on) > 1:
        raise ConfigError(f"Made on different data: {', '.join(sorted(made_on))}. Name the data with --provider.")
    data = data or next((Path(root) for root in made_on if Path(root).is_dir()), None)
    providers = [run.start_qlib(data) for run in runs]  # each run checks the data, and reaches its own code
    return runs, providers[0]


def _shared(
    signals: Sequence[Signal], among: pd.DatetimeIndex | None
) -> tuple[pd.DatetimeIndex, pd.Index, list[np.ndarray]]:
    """The days that all score, the first signal's stocks but for indices, and each one's scores where the first has."""
    days = reduce(
        pd.Index.intersection, (signal.days for signal in signals), signals[0].days if among is None else among
    )
    stocks = signals[0].stocks[~is_index(signals[0].stocks)]
    grids = np.array([on_grid(signal, days, stocks) for signal in signals])
    grids[:, np.isnan(grids[0])] = np.nan
    if not (scored := np.isfinite(grids).any(axis=2).all(axis=0)).any():
        spans = "; ".join(f"{s.days[0]:%Y-%m-%d} to {s.days[-1]:%Y-%m-%d}, {len(s.stocks):,} stocks" for s in signals)
        raise DataError(f"The runs score no stock on the same day ({spans}). Blend runs of one market and period.")
    kept = slice(scored.argmax(), len(scored) - scored[::-1].argmax())
    return days[kept], stocks, list(grids[:, kept])


def _task(parts: Sequence[_Part], days: pd.DatetimeIndex, calendar: pd.DatetimeIndex) -> dict[str, Any]:
    """What reports and orders read: the days that the parts have seen, and the records, kept to the blend's days."""
    seen = {
        name: range(min(each.window[name].start for each in parts), max(each.window[name].stop for each in parts))
        for name in ("train", "valid")
    }
    records = fitting.judging_records(parts[0].run.task)
    if not days.equals(parts[0].scores.days):
        for record in records:
            _keep_within(part(record, "kwargs", "config", "backtest") or part(record, "kwargs") or {}, days)
    segments = dates(seen, calendar) | {"test": [days[0].date(), days[-1].date()]}
    return {"model": {"class": "Blend"}, "dataset": {"kwargs": {"segments": segments}}, "record": records}


def _keep_within(options: dict[str, Any], days: pd.DatetimeIndex) -> None:
    """Beyond the scores an account would hold cash or stale picks. A date that is not given follows them anyway."""
    given = {name: or_none(options.get(name)) for name in ("start_time", "end_time")}
    if len(traded := days[day_range(days, *given.values())]):
        ends = zip(given, traded[[0, -1]], strict=True)
        options.update({name: day.date() for name, day in ends if given[name] is not None})
