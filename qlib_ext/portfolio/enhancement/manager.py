"""When to rebalance, and to which weights. The record and the Qlib strategy both ask here."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qlib_ext.portfolio.enhancement.forecast import expected_returns, neutral_styles
from qlib_ext.portfolio.enhancement.optimiser import Infeasible, Problem, Solution, optimise
from qlib_ext.portfolio.enhancement.options import PERIODS, Mandate
from qlib_ext.portfolio.enhancement.universe import Universe
from qlib_ext.portfolio.rules import Cause

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rebalance:
    """A target, set at the close before the ``day`` on which it is traded.

    Attributes:
        weights: By stock, where any is not 0: ``target``, and ``held`` and ``benchmark`` at that close.
        figures: The target's value of what each limit bounds, and any ``relaxation`` in words.
    """

    day: pd.Timestamp
    weights: pd.DataFrame
    figures: dict[str, float | str]

    @classmethod
    def of(cls, day: pd.Timestamp, stocks: pd.Index, problem: Problem, solution: Solution) -> "Rebalance":
        target, exposures = solution.weights, problem.risk.exposures
        styles, industries = np.split(abs(exposures.of(target - problem.benchmark)), [len(exposures.styles)])
        figures: dict[str, float | str] = {
            "stocks": int(np.count_nonzero(target)),
            "tracking_error": problem.risk.tracking_error(target - problem.benchmark),
            "style": styles.max(initial=0),
            "industry": industries.max(),
            "members": target @ (problem.benchmark > 0),
            "turnover": (problem.held - target).clip(0).sum(),
            "untradable": problem.held @ ~problem.sellable,
            "relaxation": solution.relaxation,
        }
        weights = pd.DataFrame({"target": target, "held": problem.held, "benchmark": problem.benchmark}, stocks)
        return cls(day, weights[weights.any(axis=1)], figures)


class Manager:
    """Keeps one account's schedule, and its ``rebalances`` so far. A ``day`` is a position in the universe's days.

    Args:
        round_trip: The fee for a sale plus that for a purchase.
    """

    def __init__(self, universe: Universe, mandate: Mandate, round_trip: float) -> None:
        universe.check_serves(mandate)
        self.universe, self.mandate, self.round_trip = universe, mandate, round_trip
        self.rebalances: list[Rebalance] = []
        self._periods = pd.factorize(universe.days.to_period(PERIODS[mandate.rebalance]))[0]
        self._done = -1
        self._neutral = neutral_styles(universe.model.styles, mandate.forecast)

    def is_due(self, day: int) -> bool:
        """On a period's first day or, if the data has a hole there, on the first after it."""
        return bool(day > 0 and self._periods[day] > self._done and self.universe.is_open[day - 1 : day + 1].all())

    def target(self, day: int, scores: np.ndarray, held: np.ndarray) -> np.ndarray | None:
        """The weights to trade to on ``day``, from the ``scores`` and the weights ``held`` at the close before.

        None if no stock has a score, which leaves the rebalance due.
        """
        universe, forecast = self.universe, self.mandate.forecast
        if not np.isfinite(scores).any():
            return None
        benchmark, risk, state = universe.benchmark(day - 1), universe.risk(day - 1), universe.closing_state[day - 1]
        scores = np.where(np.isfinite(scores) & (risk.exposures.weight > 0), scores, np.nan)
        trading = ~np.isin(state, [Cause.SUSPENDED, Cause.DELISTED])
        problem = Problem(
            alpha=expected_returns(scores, risk, self._neutral, forecast),
            risk=risk,
            benchmark=benchmark,
            held=held,
            buyable=trading & (state != Cause.LIMIT_UP) & (np.isfinite(scores) | (benchmark > 0)),
            sellable=trading,
            limits=self.mandate.limits,
            round_trip=self.round_trip,
            risk_aversion=forecast.risk_aversion * forecast.years,
            style_aversion=forecast.neutral_aversion * forecast.years * self._neutral,
        )
        try:
            solution = optimise(problem)
        except Infeasible as error:
            raise Infeasible(f"{universe.days[day]:%Y-%m-%d}: {error}") from None
        if solution.relaxed:
            logger.warning("%s: %s", f"{universe.days[day]:%Y-%m-%d}", solution.relaxation)
        self.rebalances.append(Rebalance.of(universe.days[day], universe.stocks, problem, solution))
        self._done = self._periods[day]
        return solution.weights
