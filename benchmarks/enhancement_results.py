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
    return run.summary.loc["all", list(COLUMNS)].rename(COLUMNS)


def holding_the_benchmark(run):
    """The benchmark's weights, bought on the run's days at its costs."""
    universe, terms = run.universe, run.terms

    def policy(day, held):
        return universe.benchmark(day - 1) if universe.days[day] in run.targets.index else None

    result = trade(universe, policy, terms)
    over_total = result.excess + result.report["bench"] - run.report["bench_total_return"]
    row = {"excess": annual_return(result.excess), "TE": volatility(result.excess)}
    row |= {"IR": information_ratio(result.excess), "excess/total": annual_return(over_total)}
    return pd.Series(row), result.excess.groupby(result.excess.index.year).agg(volatility), volatility(over_total)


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
    return {"lost to false falls": annual_return(lost), "IR": information_ratio(excess), "TE/predicted": ratio}


def mean_and_spread(name, rows):
    table = pd.DataFrame(rows)
    found = {name: table.mean(), f"  {name}: spread of {len(table)}": table.std()}
    return dict(list(found.items())[: len(table)])


def spread(rows):
    """Each column's mean, with its deviation over the rows if there are several."""
    table = pd.DataFrame(rows)
    return ", ".join(f"{name} {x.mean():.4f}" + f" ± {x.std():.4f}" * (len(x) > 1) for name, x in table.items())


def show(index, signals, provider, options, arguments):
    mandate = Mandate.of({"benchmark": index, "tracking_error": TRACKING_ERRORS[index]} | options)
    universe = Universe(provider, enhanced_days(provider, signals[0]), mandate)
    monthly = [enhance(universe, signal, mandate) for signal in signals]
    every_week = replace(mandate, rebalance="weekly")
    weekly = [figures(enhance(universe, signal, every_week)) for signal in signals[: arguments.weekly]]
    scored, seeds = np.isfinite(signals[0].scores), range(arguments.random)
    noises = (np.where(scored, np.random.default_rng(seed).random(scored.shape), np.nan) for seed in seeds)
    chance = [figures(enhance(universe, replace(signals[0], scores=noise), mandate)) for noise in noises]
    held, held_by_year, held_over_total = holding_the_benchmark(monthly[0])

    rows = mean_and_spread("monthly", list(map(figures, monthly)))
    if 0 < len(weekly) < len(monthly):
        rows |= mean_and_spread("monthly, the weekly's files", list(map(figures, monthly[: len(weekly)])))
    rows |= mean_and_spread("weekly", weekly) | {"benchmark weights": held} | mean_and_spread("random scores", chance)
    days, simulated = monthly[0].report.index, ", SIMULATED data" * provider.simulated
    print(f"\n{index}, {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}, {len(monthly[0].targets)} rebalances{simulated}")
    print(pd.DataFrame(rows).T[list(COLUMNS.values())].to_string(na_rep=""))
    years = sum(run.summary[list(COLUMNS)] for run in monthly) / len(monthly)
    print(f"\nMonthly, by year\n{years.rename(columns=COLUMNS)}")
    print(f"\nBenchmark weights: TE by year {held_by_year.round(4).to_dict()}", end="; ")
    print(f"against total return {held_over_total:.4f}")
    print(f"Attribution, a year: {spread(run.attribution.parts.apply(annual_return) for run in monthly)}")
    gap = max((run.attribution.parts.sum(axis=1) - run.result.excess).abs().max() for run in monthly)
    print(f"Largest daily gap between its sum and the excess: {gap:.1e}")
    worst = pd.concat(breaches(universe, run.weights, mandate.limits) for run in monthly).max()
    print(f"Independent check, largest breach: {worst.max():.1e} ({worst.idxmax()})", end="; ")
    print(f"rebalances with a relaxed limit: {sum((run.targets['relaxation'] != '').sum() for run in monthly)}")
    print(f"Without the data's faults: {spread(map(without_faults, monthly))}", flush=True)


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
    signals = [Signal.of(load(source), provider) for source in arguments.sources]
    if not all(signal.days.equals(signals[0].days) for signal in signals):
        parser.error("the sources score different days")
    pd.set_option("display.float_format", "{:.4f}".format, "display.width", 200, "display.max_columns", None)
    for index in arguments.index:
        show(index, signals, provider, options, arguments)


if __name__ == "__main__":
    main()
