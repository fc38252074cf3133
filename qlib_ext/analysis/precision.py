"""How good the top of each day's list is."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qlib_ext.analysis.ic import best_first, blocks
from qlib_ext.analysis.performance import mean, standard_error


def precision_table(scores: np.ndarray, labels: np.ndarray, top: Sequence[int], overlap: int = 1) -> pd.DataFrame:
    """Means over days, by list length k, among the stocks with a score and a label. Tied scores go in code order.

    ``precision`` is the share of the k best-scored stocks whose label is positive, and ``base_rate`` that share among
    all stocks. ``map`` and ``mrr`` count a stock as a hit if fewer than k stocks have a higher label. A day with fewer
    than k stocks is left out.
    """
    longest = min(max(top), scores.shape[1])
    parts = [_best(scores[block], labels[block], longest) for block in blocks(scores)]
    rose, places, counts, risers = (np.concatenate(part) for part in zip(*parts, strict=True))
    rows = {}
    for k in sorted(set(top)):
        hits = places[:, :k] <= k
        positions = np.arange(1, hits.shape[1] + 1)
        daily = {
            "precision": rose[:, :k].sum(axis=1) / k,
            "base_rate": risers / np.maximum(counts, 1),
            "map": (hits * hits.cumsum(axis=1) / positions).sum(axis=1) / k,
            "mrr": (hits / positions).max(axis=1),
        }
        daily = {name: np.where(counts >= k, values, np.nan) for name, values in daily.items()}
        rows[k] = {name: mean(values) for name, values in daily.items()}
        rows[k]["precision_se"] = standard_error(daily["precision"], overlap)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("k")
    return table[["precision", "precision_se", "base_rate", "map", "mrr"]]


def _best(scores: np.ndarray, labels: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
    """Whether each of the k best-scored stocks rose, and its label's place; each day's count of stocks and risers."""
    both = np.isfinite(scores) & np.isfinite(labels)
    best = best_first(np.where(both, scores, np.nan))[:, :k]
    losses = np.where(both, -labels, np.inf)
    chosen = np.take_along_axis(losses, best, axis=1)
    places = np.array([day.searchsorted(own) for day, own in zip(np.sort(losses, axis=1), chosen, strict=True)]) + 1
    return chosen < 0, places, both.sum(axis=1), (losses < 0).sum(axis=1)
