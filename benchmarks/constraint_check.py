"""An independent check of an enhanced portfolio's targets, for its benchmark and its tests.

It shares no code with the optimiser. Benchmark weights, industries and suspensions are read afresh with pandas, and
tracking error comes from the full covariance of stocks. Only the risk model's estimates are taken as given.
"""

import numpy as np
import pandas as pd

from qlib_ext.data.side import SideStore


def breaches(universe, weights, limits):
    """By rebalance, how far the target passes each limit. Nothing should be above 0 by more than rounding."""
    provider, stocks = universe.provider, universe.stocks
    days = provider.days(end=universe.days[-1])
    close = pd.DataFrame(provider.read(stocks, ["close"], days)["close"], days, stocks)
    last = close.ffill()
    published, industries = (SideStore(provider.root).timeline(kind) for kind in ("index-weights", "industry"))
    rows = {}
    for traded, table in weights.groupby(level="datetime"):
        day, table = days[days.get_loc(traded) - 1], table.droplevel("datetime").reindex(stocks, fill_value=0)
        latest = published.as_of(day).query("`index` == @universe.index").set_index("stock")
        drifted = latest["weight"] * last.loc[day].astype(float) / last[: latest["known"].max()].iloc[-1]
        benchmark = (drifted / drifted.sum()).reindex(stocks).fillna(0)
        target, held, suspended = table["target"], table["held"], close.loc[day].isna()
        active = target - benchmark
        industry = industries.as_of(day).set_index("stock")["industry"].reindex(stocks).fillna("none")

        risk, own = universe.risk(universe.days.get_loc(day)), (active != 0).to_numpy()
        exposures, hidden = risk.exposures, risk.hidden[:, own]
        loadings = np.c_[exposures.styles.T, np.eye(exposures.industries)[exposures.industry]][own]
        covariance = loadings @ risk.covariance @ loadings.T + hidden.T @ hidden + np.diag(risk.specific[own] ** 2)
        variance = active[own] @ covariance @ active[own] + risk.replication**2
        rows[traded] = {
            "budget": abs(target.sum() - 1),
            "long_only": -target.min(),
            "benchmark_weights": (table["benchmark"] - benchmark).abs().max(),
            "untradable": ((target - held).abs() * suspended).max(),
            "tracking_error": variance**0.5 - limits.tracking_error,
            "style_limit": abs(exposures.styles @ active.to_numpy()).max() - limits.style_limit,
            "industry_limit": active.groupby(industry).sum().abs().max() - limits.industry_limit,
            "stock_cap": (target - limits.stock_multiple * benchmark - limits.stock_margin)[~suspended].max(),
            "member_floor": limits.member_floor - target[benchmark > 0].sum(),
            "turnover": (held - target).clip(lower=0).sum() - (1 if limits.turnover is None else limits.turnover),
        }
    return pd.DataFrame.from_dict(rows, orient="index")
