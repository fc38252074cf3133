"""How alike two models' scores are, and what a fixed share of the second does to the first's 20-day Rank IC.

    python benchmarks/overlap.py --first PRED... --second PRED...

The files are paired in order, and judged on the stocks that both score.
"""

import argparse

import numpy as np
import pandas as pd
import qlib

from qlib_ext.analysis.ic import rank_ic, ranks
from qlib_ext.data.provider import Provider
from qlib_ext.host.expressions import evaluate, forward_return

SHARES = (0, 0.1, 0.25, 0.5)


def figures(first, second):
    first, second = pd.DataFrame.align(*(pd.read_pickle(path).iloc[:, 0].unstack() for path in (first, second)))
    provider, both = Provider(), (first + second).notna()
    days = provider.days(first.index[0], first.index[-1])
    label = evaluate([forward_return(20)], provider, first.columns, days)[0]
    first, second = (ranks(grid.where(both).reindex(days).to_numpy()) for grid in (first, second))
    found = {"correlation": np.nanmean(rank_ic(first, second))}
    for share in SHARES:
        daily = rank_ic((1 - share) * first + share * second, label)
        found[f"Rank IC with {share:.0%}"] = np.nanmean(daily)
        found[f"Rank ICIR with {share:.0%}"] = np.nanmean(daily) / np.nanstd(daily)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", nargs="+", required=True)
    parser.add_argument("--second", nargs="+", required=True)
    arguments = parser.parse_args()
    qlib.init(region="cn", logging_level="WARNING")
    table = pd.DataFrame([figures(*pair) for pair in zip(arguments.first, arguments.second, strict=True)])
    print(table.agg(["mean", "std"]).T.round(4).to_string())
