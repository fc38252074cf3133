"""What a model says of its own scores, in summary."""

import inspect
from typing import Any

import pandas as pd

from qlib_ext.analysis.factor import Tables
from qlib_ext.analysis.signal import Predictions

EXPLAIN_DAYS = 60


def explain(model: Any, dataset: Any, predictions: Predictions, days: int | None = None) -> Tables:
    """``summarise`` of a model's ``explain``, which may cost as much as scoring, on the predictions' last ``days``.

    By default on the model's own ``explain_days``, of which None means all, else on ``EXPLAIN_DAYS``. An ``explain``
    without the argument ``segment`` chooses for itself.
    """
    days = days or getattr(model, "explain_days", EXPLAIN_DAYS)
    if days is None or "segment" not in inspect.signature(model.explain).parameters:
        return summarise(model.explain(dataset))
    last = predictions.index.unique("datetime").sort_values()[-days:]
    return summarise(model.explain(dataset, segment=slice(last[0], last[-1])))


def summarise(explained: Tables) -> Tables:
    """From a model's ``explain``, what a report needs, small enough to keep with the run."""
    kept = {name: table for name, table in explained.items() if name != "modules" and len(table)}
    if (modules := explained.get("modules")) is not None:
        days = modules.groupby(level="datetime").size().to_frame("stocks")
        kept |= {"module_shares": module_shares(modules), "module_days": days}
    return kept


def module_shares(modules: pd.DataFrame) -> pd.DataFrame:
    """Each module's covariance with the score, across each day's stocks, over the score's variance. They sum to 1."""
    parts = modules.dropna().astype(float)
    parts -= parts.groupby(level="datetime").transform("mean")
    covariances = parts.mul(parts.sum(axis=1), axis=0).sum()
    return (covariances / covariances.sum()).rename_axis("module").to_frame("share")


def largest_concepts(links: pd.DataFrame, industries: pd.Series) -> pd.DataFrame:
    """A row for each hidden concept, largest first. Its stocks are its founder, then the others, closest first."""
    rows = {}
    for concept, members in links.sort_values("similarity", ascending=False).groupby("concept", observed=True):
        joined = members[members["stock"] != concept]
        stocks = pd.Series([concept, *joined["stock"]])
        counts = stocks.map(industries).value_counts()
        rows[concept] = {
            "size": len(stocks),
            "similarity": joined["similarity"].mean(),
            "industries": ", ".join(f"{name} ({count})" for name, count in counts.items()) or None,
            "stocks": " ".join(stocks),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("founder")
    return table.sort_values(["size", "similarity"], ascending=False)
