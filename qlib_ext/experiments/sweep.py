"""A sweep: a fit for each setting and seed, ranked on validation days."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from qlib_ext.analysis.ic import rank_ic
from qlib_ext.analysis.signal import Signal
from qlib_ext.data.provider import Provider
from qlib_ext.errors import ConfigError
from qlib_ext.experiments import fitting
from qlib_ext.experiments.grid import Trial, trials
from qlib_ext.experiments.job import FITTED
from qlib_ext.experiments.resources import Resources
from qlib_ext.experiments.runner import Outcome, run_tasks
from qlib_ext.experiments.task import VALID_SCORES, Task
from qlib_ext.experiments.validation import label_horizon, on_grid, tradable_returns, validation_days
from qlib_ext.experiments.windows import Window, segments_of
from qlib_ext.host.metrics import log_metrics
from qlib_ext.host.provider import current_provider
from qlib_ext.host.task import part
from qlib_ext.report.page import PAGE_FILE, write
from qlib_ext.report.sweep import Ranking, sweep_page, sweep_summary

logger = logging.getLogger(__name__)

FOLDER, SCORE = "sweep", "sweep.valid_rank_ic"
TEST_FIGURES = {
    "Rank IC": "test_rank_ic",
    "1day.excess_return_with_cost.annualized_return": "test_excess",
    "1day.excess_return_with_cost.information_ratio": "test_ir",
}


def sweep(
    workflow: Mapping[str, Any], values: Mapping[str, Sequence[Any]], resources: Resources, horizon: int | None = None
) -> Ranking:
    """Try every combination of ``values``, among which may be ``seed``, and print the ranking.

    Qlib must be initialised. If tasks fail, the others are ranked before ``TrainingError`` is raised.

    Args:
        horizon: The days of the tradable return to rank by. By default, those of the first run's label.
    """
    chosen, calendar = trials(workflow, values), current_provider().calendar
    windows = [segments_of(trial.workflow["task"], calendar) for trial in chosen]
    if not all("valid" in window for window in windows):
        raise ConfigError("A sweep is ranked on validation days, but the dataset has no valid segment. Add one.")
    _days(windows, [1] * len(windows), horizon or 1)  # refuse before the fits what would be refused after them
    _warn_of_shared_seeds(chosen)
    # A report takes longer than a quick fit, and "qlib-ext report" makes any run's later.
    records = [each for each in fitting.records_of(workflow["task"]) if fitting.kind(each).__name__ != "ReportRecord"]
    tasks = [Task(trial.name, trial.workflow, records) for trial in chosen]
    with run_tasks(f"{workflow.get('experiment_name', 'workflow')}_sweep", tasks, resources) as outcome:
        if outcome.runs:
            ranking = _rank(outcome, chosen, windows, horizon)
            print(sweep_summary(ranking, _publish(outcome, ranking)))
    return ranking


def _days(windows: Sequence[Window], horizons: Sequence[int], judged: int) -> pd.DatetimeIndex:
    before = min(window["test"].start for window in windows)
    return validation_days(windows, horizons, judged, before, current_provider().calendar)


def _horizons(outcome: Outcome, provider: Provider) -> dict[int, int]:
    """The days of each finished task's label, which may be among the things swept. Each dataset is read once."""
    datasets = {at: repr(outcome.tasks[at].workflow["task"]["dataset"]) for at in sorted(outcome.runs)}
    horizons = {
        dataset: label_horizon(Signal.of(run.load_object("pred.pkl"), provider), run.load_object("label.pkl"), provider)
        for dataset, run in {dataset: outcome.runs[at] for at, dataset in datasets.items()}.items()
    }
    return {at: horizons[dataset] for at, dataset in datasets.items()}


def _warn_of_shared_seeds(chosen: Sequence[Trial]) -> None:
    members = max(part(trial.workflow, "task", "model", "kwargs", "n_seeds") or 1 for trial in chosen)
    seeds = sorted({trial.seed for trial in chosen if trial.seed is not None})
    if any(later - earlier < members for earlier, later in pairwise(seeds)):
        logger.warning(
            "With n_seeds %d a run also takes the seeds after its own, so these runs share networks and their spread "
            "is too small. Choose seeds %d apart.",
            members,
            members,
        )


def _rank(outcome: Outcome, chosen: Sequence[Trial], windows: Sequence[Window], horizon: int | None) -> Ranking:
    provider, runs = current_provider(), dict(sorted(outcome.runs.items()))
    horizons = _horizons(outcome, provider)
    horizon = horizon or horizons[min(runs)]
    days = _days([windows[at] for at in horizons], list(horizons.values()), horizon)
    stocks, daily, rows = pd.Index([]), {}, {}
    for at, run in runs.items():
        signal, metrics = Signal.of(run.load_object(VALID_SCORES), provider), run.list_metrics()
        if not stocks.equals(signal.stocks):
            stocks, returns = signal.stocks, tradable_returns(provider, days, signal.stocks, horizon)
        daily[run.id] = rank_ic(on_grid(signal, days, stocks), returns)
        figures = {name: metrics[metric] for metric, name in TEST_FIGURES.items() if metric in metrics}
        rows[run.id] = {"name": chosen[at].name, "setting": chosen[at].setting} | figures
    failed = [f"{chosen[at].name} failed, and is not ranked." for at in sorted(outcome.errors)]
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("run")
    return Ranking(outcome.job.recorder.name, provider, table, pd.DataFrame(daily, days), horizon, failed)


def _publish(outcome: Outcome, ranking: Ranking) -> str:
    """Give the parent the page and the winner's model and scores. Returns where the page is."""
    job = outcome.job
    for run in outcome.runs.values():
        log_metrics(run, {SCORE: ranking.scores[run.id]})
        if run.id == ranking.best_run:
            job.keep(run, *FITTED, VALID_SCORES, "pred.pkl", "label.pkl", "task", "config")
    job.recorder.set_tags(best_run=ranking.best_run, best_setting=ranking.settings["setting"].iloc[0])
    with tempfile.TemporaryDirectory() as scratch:
        job.recorder.save_objects(local_path=write(sweep_page(ranking), Path(scratch)).parent, artifact_path=FOLDER)
    return f"{job.recorder.artifact_uri}/{FOLDER}/{PAGE_FILE}"
