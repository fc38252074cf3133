"""Every figure of the enhanced portfolios, for one or more seeds of a whole-market signal.

    python benchmarks/enhancement_results.py SOURCE... [--index CSI300] [--weekly 1] [--random 2] [--set NAME=VALUE]

A source is a pred.pkl, or the id or name of a run in the working folder. Limits and costs are the FactorGCL source's.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from constraint_check import breaches

from qlib_ext.analysis.performance import annual_return, information_ratio, volatility
from qlib_ext.analysis.signal import Signal
from qlib_ext.data.provider import Provider
from qlib_ext.errors import DataError
from qlib_ext.portfolio.enhancement.account import trade
from qlib_ext.portfolio.enhancement.backtest import enhance, enhanced_days
from qlib_ext.portfolio.enhancement.options import OPTIONS, Mandate
from qlib_ext.portfolio.enhancement.universe import Universe

TRACKING_ERRORS = {"CSI300": 0.04, "CSI500": 0.05, "CSI1000": 0.05}
COLUMNS = {
    "annual_excess": "excess",
    "tracking_error": "TE",
    "information_ratio": "IR",
    "annual_excess_over_total_return": "excess/total",
    "information_ratio_over_total_return": "IR/total",
    "max_drawdown": "drawdown",
    "annual_turnover": "turnover",
    "realised_over_predicted": "TE/predicted",
}
# No stock could fall this far from one day to the next before 2020-08-24, outside the STAR board.
IMPOSSIBLE_FALL = -0.12
# Where this share of the market does, the calendar has skipped some days.
MANY_FALLS = 0.02


def load(source):
    if Path(source).is_file():
        return pd.read_pickle(source)
    from qlib_ext.host.runs import find_run

    return find_run(Path(), source).load_object("pred.pkl")


def figures(run):
    return run.summary.loc["all", list(COLUMNS)].rename(COLUMNS).to_dict()


def holding_the_benchmark(run):
    """The benchmark's weights, bought on the run's days at its costs."""
    universe, terms = run.universe, run.terms

    def policy(day, held):
        return universe.benchmark(day - 1) if universe.days[day] in run.targets.index else None

    result = trade(universe, policy, terms)
    over_total = result.excess + result.report["bench"] - run.report["bench_total_return"]
    return {
        "excess": annual_return(result.excess),
        "TE": volatility(result.excess),
        "IR": information_ratio(result.excess),
        "excess/total": annual_return(over_total),
        "TE/total": volatility(over_total),
    }


def lost_to_false_falls(run):
    """A year, the return that holdings lost to falls beyond the price limit, which are faults of the data."""
    close, rows = run.universe.quotes["close"], run.result.holding_rows
    inside = rows["day"] + 2 < len(close)
    day, stock = rows["day"][inside] + 1, rows["stock"][inside]
    moves = close[1:] / close[:-1] - 1
    false = (moves < IMPOSSIBLE_FALL) & ~run.universe.stocks.str.startswith("SH68")
    false[false.mean(axis=1) > MANY_FALLS] = False
    losses = run.result.holdings["weight"].to_numpy()[inside] * np.where(false, moves, 0)[day, stock]
    return pd.Series(np.bincount(day, losses, len(run.report)), run.report.index)


def without_faults(run):
    """With false falls given back, and days on which only the index has prices joined to the next."""
    lost, priced = lost_to_false_falls(run), run.universe.is_open[1:]
    excess = (run.result.excess - lost).groupby(priced.cumsum() - priced).sum()
    ratio = volatility(excess) / run.summary.loc["all", "predicted_tracking_error"]
    return {
        "lost to false falls": annual_return(lost),
        "IR without faults": information_ratio(excess),
        "TE/predicted without faults": ratio,
    }


def details(run, mandate):
    """The ratio by year, the attribution, and the checks of both the limits and the attribution."""
    parts = run.attribution.parts
    return (
        {"rebalances": len(run.targets)}
        | {f"IR in {year}": ratio for year, ratio in run.summary["information_ratio"].drop("all").items()}
        | {f"from {name}": annual_return(part) for name, part in parts.items()}
        | without_faults(run)
        | {
            "attribution's largest gap": (parts.sum(axis=1) - run.result.excess).abs().max(),
            "largest breach": breaches(run.universe, run.weights, mandate.limits).max(axis=None),
            "relaxed rebalances": (run.targets["relaxation"] != "").sum(),
        }
    )


def measure(index, predictions, options, weekly=1, random=2):
    """For each kind of portfolio, a table with a line for each of its runs."""
    provider = Provider()
    signals = [Signal.of(scores, provider) for scores in predictions]
    if not all(signal.days.equals(signals[0].days) for signal in signals):
        raise DataError("The sources score different days. Give runs of one workflow.")
    mandate = Mandate.of({"benchmark": index, "tracking_error": TRACKING_ERRORS[index]} | options)
    universe = Universe(provider, enhanced_days(provider, signals[0]), mandate)
    monthly = [enhance(universe, signal, mandate) for signal in signals]
    every_week, scored = replace(mandate, rebalance="weekly"), np.isfinite(signals[0].scores)
    noises = (np.where(scored, np.random.default_rng(seed).random(scored.shape), np.nan) for seed in range(random))
    lines = {
        "monthly": [figures(run) | details(run, mandate) for run in monthly],
        "weekly": [figures(enhance(universe, signal, every_week)) for signal in signals[:weekly]],
        "benchmark weights": [holding_the_benchmark(monthly[0])],
        "random scores": [figures(enhance(universe, replace(signals[0], scores=noise), mandate)) for noise in noises],
    }
    return {kind: pd.DataFrame(found) for kind, found in lines.items() if found}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--index", nargs="+", choices=list(TRACKING_ERRORS), default=["CSI300", "CSI500"])
    parser.add_argument("--weekly", type=int, default=1, help="how many of the sources are also rebalanced weekly")
    parser.add_argument("--random", type=int, default=2, help="how many sets of random scores")
    parser.add_argument("--set", action="append", default=[], help="a limit, forecast or risk option, in JSON")
    arguments, provider = parser.parse_args(), Provider()
    options = {name: json.loads(value) for name, value in (pair.split("=", 1) for pair in arguments.set)}
    if unknown := options.keys() - set(OPTIONS):
        parser.error(f"unknown option {min(unknown)}")
    predictions = list(map(load, arguments.sources))
    for index in arguments.index:
        for kind, table in measure(index, predictions, options, arguments.weekly, arguments.random).items():
            print(f"\n{index}, {kind}: {len(table)} runs{', SIMULATED data' * provider.simulated}")
            print(table.agg(["mean", "std"]).T.to_string(float_format="{:.4g}".format, na_rep=""), flush=True)


if __name__ == "__main__":
    main()
