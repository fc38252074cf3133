"""How alike two runs' scores are, and what a fixed share of the second does to the first's Rank IC."""

import numpy as np
import pandas as pd
from results_runs import Run

from qlib_ext.analysis.ic import rank_ic, ranks
from qlib_ext.analysis.performance import mean, ratio

SHARES = (0, 0.1, 0.25, 0.5)


def correlation(first: Run, second: Run) -> float:
    """The mean of the daily rank correlations."""
    return mean(rank_ic(*(grid.to_numpy() for grid in _shared(first, second))))


def blends(first: Run, second: Run) -> dict[str, float]:
    """On the first run's label."""
    grids = _shared(first, second)
    label = first.grid("label.pkl").reindex_like(grids[0]).to_numpy()
    own, other = (ranks(grid.to_numpy()) for grid in grids)
    found = {"correlation": mean(rank_ic(own, other))}
    for share in SHARES:
        daily = rank_ic((1 - share) * own + share * other, label)
        found |= {f"Rank IC {share:.0%}": mean(daily), f"Rank ICIR {share:.0%}": ratio(daily)}
    return found


def _shared(first: Run, second: Run) -> list[pd.DataFrame]:
    """The scores of the stocks that both score."""
    grids = first.grid("pred.pkl").align(second.grid("pred.pkl"), join="inner")
    return [grid.where(np.isfinite(grids[0] + grids[1])) for grid in grids]
