"""How stored models fare on later years, with no refit.

    python benchmarks/decay.py RUN... --recent PROVIDER

A run is an id or a name in the working folder. The provider must start a year before the last months of the run's test
period. On those months, which both providers have, the stocks and then the prices are changed one at a time.
"""

import argparse
from pathlib import Path

import pandas as pd
from results_runs import Run

from qlib_ext.analysis.ic import rank_ic
from qlib_ext.errors import DataError
from qlib_ext.experiments.predict import narrow
from qlib_ext.experiments.predict_run import SavedRun
from qlib_ext.experiments.task import DATASET, MODEL

LOOK_BACK = pd.DateOffset(months=13)  # a year for the features, and the encoder's warm-up
LATER = "2020-10-01"  # Qlib's official data ends before this


def daily(scores: pd.DataFrame, labels: pd.DataFrame) -> pd.Series:
    return pd.Series(rank_ic(scores.to_numpy(), labels.reindex_like(scores).to_numpy()), scores.index).dropna()


def rank_ics(run: Run, recent: Path) -> dict[str, pd.Series]:
    """Daily Rank IC, from the run's own test to the later years. This starts Qlib anew."""
    provider = run.saved.start_qlib(recent)
    scores, labels = run.grid("pred.pkl"), run.grid("label.pkl")
    first, last = provider.calendar[0] + LOOK_BACK, provider.calendar[-1]
    if first > scores.index[-1] or last < pd.Timestamp(LATER):
        raise DataError(f"{recent} must start 13 months before {scores.index[-1]:%Y-%m-%d}, and go on past {LATER}.")
    dataset = run.saved.load(DATASET)
    narrow(dataset, provider, first, last)
    new_scores = run.saved.load(MODEL).predict(dataset).unstack()
    new_labels = dataset.prepare("test", col_set="label").iloc[:, 0].unstack()
    both = (scores + labels + new_scores + new_labels).notna()
    both = both[both.any(axis=1)]
    return {
        "test": daily(scores, labels),
        "shared days": daily(scores.reindex(both.index), labels),
        "shared stocks": daily(scores.reindex_like(both).where(both), labels),
        "other prices": daily(new_scores.reindex_like(both).where(both), new_labels),
        "later": daily(new_scores[LATER:], new_labels),
    }


def means(series: dict[str, pd.Series]) -> dict[str, float]:
    """Of each series, and of the later one by year."""
    years = series["later"].groupby(series["later"].index.year).mean()
    return {name: values.mean() for name, values in series.items()} | years.rename(str).to_dict()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--recent", type=Path, required=True)
    arguments = parser.parse_args()
    runs = {name: Run(SavedRun.find(Path(), name).stored) for name in arguments.runs}
    lines = {name: means(rank_ics(run, arguments.recent)) for name, run in runs.items()}
    print(pd.DataFrame(lines).T.round(4).to_string())
