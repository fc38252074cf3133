"""One signal as an enhanced portfolio: the account, and the tables that describe it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from qlib_ext.analysis.factor import Tables
from qlib_ext.analysis.performance import annual_return, performance
from qlib_ext.analysis.signal import Predictions, Signal
from qlib_ext.data.provider import Day, Provider
from qlib_ext.errors import DataError
from qlib_ext.portfolio.enhancement.account import opening_weights, trade
from qlib_ext.portfolio.enhancement.attribution import Attribution, attribute
from qlib_ext.portfolio.enhancement.manager import Manager, Rebalance
from qlib_ext.portfolio.enhancement.options import Mandate, Terms
from qlib_ext.portfolio.enhancement.universe import Universe
from qlib_ext.portfolio.options import deal_fields
from qlib_ext.portfolio.result import Result, net_returns
from qlib_ext.portfolio.simulator import trading_days


def enhanced_days(provider: Provider, signal: Signal, start: Day = None, end: Day = None) -> pd.DatetimeIndex:
    """The days of trading: by default up to the last score's, and always from after the first."""
    scored = signal.days[np.isfinite(signal.scores).any(axis=1)]
    days = trading_days(provider, signal, start, end)
    if end is None and days[0] < signal.days[-1]:
        days = days[days <= signal.days[-1]]
    ready = np.isin(provider.calendar.get_indexer(days) - 1, provider.calendar.get_indexer(scored))
    if not ready.any():
        raise DataError(
            f"No score can be traded from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}: the predictions run from "
            f"{scored[0]:%Y-%m-%d} to {scored[-1]:%Y-%m-%d}. Change start_time and end_time."
        )
    return days[ready.argmax() :]


def enhance(
    universe: Universe, predictions: Predictions | Signal, mandate: Mandate, terms: Terms | None = None
) -> "Enhancement":
    """Trade each period's target on the day after its scores."""
    terms, signal = terms or Terms(), Signal.of(predictions, universe.provider)
    manager = Manager(universe, mandate, terms.round_trip)
    rows, columns = signal.days.get_indexer(universe.days), signal.stocks.get_indexer(universe.stocks)

    def policy(day: int, held: np.ndarray) -> np.ndarray | None:
        if rows[day - 1] < 0 or not manager.is_due(day):
            return None
        return manager.target(day, np.where(columns < 0, np.nan, signal.scores[rows[day - 1], columns]), held)

    result = trade(universe, policy, terms)
    if not manager.rebalances:
        raise DataError(f"No stock has both a score and a price from {universe.days[0]:%Y-%m-%d} on. Check the dates.")
    return Enhancement(universe, mandate, terms, result, manager.rebalances)


@dataclass(frozen=True)
class Enhancement:
    """A finished account. Tables of rebalances are dated by the day of trading."""

    universe: Universe = field(repr=False)
    mandate: Mandate
    terms: Terms
    result: Result
    rebalances: list[Rebalance]

    @cached_property
    def attribution(self) -> Attribution:
        return attribute(self.universe, self.result, opening_weights(self.universe, self.terms))

    @cached_property
    def report(self) -> pd.DataFrame:
        """Qlib's daily columns, the benchmark's total return, and the predicted tracking error of the last target."""
        predicted = self.targets["tracking_error"].reindex(self.result.report.index).ffill()
        return self.result.report.assign(
            bench_total_return=self.attribution.total_return, predicted_tracking_error=predicted
        )

    @cached_property
    def targets(self) -> pd.DataFrame:
        """Each ``Rebalance``'s figures."""
        days = pd.DatetimeIndex([rebalance.day for rebalance in self.rebalances], name="datetime")
        return pd.DataFrame([rebalance.figures for rebalance in self.rebalances], days)

    @cached_property
    def weights(self) -> pd.DataFrame:
        """Each ``Rebalance``'s weights, on a (datetime, instrument) index."""
        return pd.concat([rebalance.weights for rebalance in self.rebalances], keys=self.targets.index)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Annual figures after costs, for each year and for ``all``."""
        years = {str(year): days for year, days in self.report.groupby(self.report.index.year)}
        rows = {name: self._figures(days) for name, days in (years | {"all": self.report}).items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("year")

    @property
    def metrics(self) -> dict[str, float]:
        figures = dict(self.summary.loc["all"].drop("days"))
        figures |= {f"attribution.{name}": annual_return(part) for name, part in self.attribution.parts.items()}
        figures |= {"rebalances": len(self.targets), "relaxed": (self.targets["relaxation"] != "").sum()}
        return {f"enhanced.{name}": float(value) for name, value in figures.items() if np.isfinite(value)}

    @property
    def tables(self) -> Tables:
        """Plain tables by name, which are all that a report needs."""
        facts = {"benchmark": self.universe.index, "rebalance": self.mandate.rebalance, "notes": " ".join(self.notes())}
        facts |= {"limits": self.mandate.limits.in_words, "costs": self.terms.costs.in_words}
        return {
            "basis": pd.Series(facts).rename_axis("item").to_frame("value"),
            "report": self.report,
            "summary": self.summary,
            "rebalances": self.targets,
            "weights": self.weights,
            "blocked": self.result.blocked,
            "attribution": self.attribution.parts,
            "factor_attribution": self.attribution.by_factor,
            "exposures": self.attribution.exposures,
        }

    def notes(self) -> Iterator[str]:
        """What a reader must know of the data."""
        quotes = self.universe.quotes
        if self.terms.start_from == "benchmark":
            yield "The account opens with the benchmark's weights, and pays to trade from them."
        if "vwap" in deal_fields(self.terms.rules.deal_price):
            yield f"Trades are at the {quotes.vwap[1]}."
        if self.mandate.risk.risk_model is None and "liquidity" not in self.universe.model.styles:
            yield "No float shares are imported, so the risk model has no liquidity style."
        if quotes.st is None:
            yield "No ST list is imported, so ST stocks have their board's ordinary limit."

    def _figures(self, report: pd.DataFrame) -> dict[str, float]:
        net = net_returns(report)
        excess, over_total = performance(net - report["bench"]), performance(net - report["bench_total_return"])
        predicted = (report["predicted_tracking_error"] ** 2).mean() ** 0.5
        # The first purchases from cash are not turnover.
        investing = (report.index == self.targets.index[0]) & (self.terms.start_from == "cash")
        return {
            "days": len(report),
            "annual_excess": excess["annual_return"],
            "tracking_error": excess["volatility"],
            **{name: excess[name] for name in ("information_ratio", "information_ratio_se", "max_drawdown")},
            "annual_excess_over_total_return": over_total["annual_return"],
            "information_ratio_over_total_return": over_total["information_ratio"],
            "predicted_tracking_error": predicted,
            "realised_over_predicted": excess["volatility"] / predicted if predicted > 0 else np.nan,
            "annual_turnover": annual_return(report["turnover"].mask(investing, 0) / 2),
        }
