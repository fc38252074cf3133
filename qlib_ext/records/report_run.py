"""Read from a recorder what a report needs. Only ``pred.pkl`` must be there."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import pandas as pd
from qlib.utils.paral import AsyncCaller
from qlib.workflow.recorder import MLflowRecorder

from qlib_ext.analysis.factor import Tables
from qlib_ext.analysis.options import FactorOptions
from qlib_ext.errors import ConfigError, check_format
from qlib_ext.host import artifacts
from qlib_ext.host.task import backtest_settings, class_name, fitted_segments, part, record_kwargs
from qlib_ext.records.enhancement_tables import saved_tables
from qlib_ext.records.factor import FactorRecord
from qlib_ext.report.run import Run

EXPLANATION, EXPLANATION_FORMAT = "explanation.pkl", 1
# Ours, and those of Qlib's LightGBM model, such as l2.train.
CURVES = re.compile(r"(train_loss|valid_rank_ic)(_seed\d+)?|\w+\.(train|valid)")


def read_run(recorder: MLflowRecorder) -> Run:
    if recorder.async_log is not None:
        # Qlib logs in a thread, which may still hold the fit's metrics and tags.
        recorder.async_log.wait()
        recorder.async_log = AsyncCaller()
    predictions, load = artifacts.load_predictions(recorder, "ReportRecord"), partial(artifacts.load, recorder)
    task, run = load("task", {}), recorder.client.get_run(recorder.id)
    name, tags = run.info.run_name, dict(run.data.tags)
    if "provider" not in tags and "config" in recorder.list_artifacts():
        folder = part(artifacts.load_plain(recorder, "config"), "qlib_init", "provider_uri")
        if isinstance(folder := part(folder, "day") or folder, str):
            tags["provider"] = folder
    return Run(
        name=recorder.client.get_experiment(run.info.experiment_id).name if name == "mlflow_recorder" else name,
        origin=f"run {recorder.id[:8]} of {recorder.start_time[:16]}",
        predictions=predictions,
        label=load("label.pkl"),
        model=class_name(task.get("model")),
        segments=fitted_segments(task),
        tags=tags,
        curves=_curves(recorder, [metric for metric in run.data.metrics if CURVES.fullmatch(metric)]),
        settings=backtest_settings(load("portfolio_analysis/backtest_summary.pkl"), task),
        own_report=load("portfolio_analysis/report_normal_1day.pkl"),
        options=_options(recorder, task),
        explanation=_explanation(load(EXPLANATION), recorder.id),
        enhancement=saved_tables(recorder),
    )


def save_explanation(recorder: MLflowRecorder, tables: Tables) -> None:
    """Keep it with the run, so that a later report needs neither the model nor its data."""
    recorder.save_objects(**{EXPLANATION: {"format": EXPLANATION_FORMAT, "tables": tables}})


def _explanation(stored: Mapping | None, run_id: str) -> Tables:
    if stored is not None:
        check_format(f"{EXPLANATION} of run {run_id}", stored["format"], EXPLANATION_FORMAT)
    return {} if stored is None else stored["tables"]


def _options(recorder: MLflowRecorder, task: Mapping) -> FactorOptions:
    """As ``FactorRecord`` saved them, else as the task gives them to it. A run that they stopped still has scores."""
    if (saved := FactorRecord(recorder).saved_options()) is not None:
        return saved
    with suppress(ConfigError):
        return FactorRecord(recorder, **record_kwargs(task, "FactorRecord") or {}).options
    return FactorOptions()


def _curves(recorder: MLflowRecorder, metrics: list[str]) -> pd.DataFrame:
    histories = {metric: recorder.client.get_metric_history(recorder.id, metric) for metric in metrics}
    return pd.DataFrame({name: {m.step: m.value for m in points} for name, points in histories.items()}).sort_index()
