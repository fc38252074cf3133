"""The best weights within the limits: a second-order cone programme with risk in factor form."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from qlib_ext.errors import ConfigError
from qlib_ext.portfolio.enhancement.factors import Risk
from qlib_ext.portfolio.enhancement.options import RELAXABLE, Limits

STOCK_CAP = "stock_cap"
# The solver works in percent, where weights and returns are near 1 and it needs fewer steps.
PERCENT = 100.0
FIRST_CANDIDATES = 150
# A stock that is left out may promise this much more than the marginal one, in percent.
PRICING_TOLERANCE = 1e-6
# Below this, a weight or a trade is the solver's noise.
DUST = 1e-7
# A limit that is widened exactly as far as it must be leaves the solver no interior.
ELBOW_ROOM = 1e-4

# By limit, the bounds of its ``_Programme.measures``.
Bounds = Mapping[str, np.ndarray]


class Infeasible(ConfigError):
    """No portfolio meets the limits."""


@dataclass(frozen=True)
class Problem:
    """One rebalance. Arrays are by stock.

    Attributes:
        alpha: Expected returns.
        held: The weights before trading; the rest is cash.
        buyable: Whose weight may rise; ``sellable``, whose may fall.
        round_trip: The cost of selling a unit of weight and buying another.
        risk_aversion: The return given up for each unit of annual active variance.
        style_aversion: The same for the variance from each style alone, by style.
    """

    alpha: np.ndarray
    risk: Risk
    benchmark: np.ndarray
    held: np.ndarray
    buyable: np.ndarray
    sellable: np.ndarray
    limits: Limits
    round_trip: float = 0.0
    risk_aversion: float = 0.0
    style_aversion: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def loadings(self) -> sparse.csc_array:
        """``(factor, stock)``: the named factors, then the hidden ones."""
        return sparse.vstack([self.risk.exposures.matrix, sparse.csc_array(self.risk.hidden)], format="csc")

    @cached_property
    def risk_root(self) -> sparse.csc_array:
        """Triangular, with ``root.T @ root`` the covariance of the ``loadings``' factors, which may be singular."""
        values, vectors = np.linalg.eigh(self.risk.covariance)
        named = np.linalg.qr((vectors * np.sqrt(values.clip(0))).T)[1]
        return sparse.csc_array(block_diag(named, np.eye(len(self.risk.hidden))))


@dataclass(frozen=True)
class Solution:
    """Weights that sum to 1.

    Attributes:
        conflict: On an infeasible day, limits that cannot all be met, though they could be without any one of them.
        relaxed: The limits that gave way, each with the furthest value that it allowed.
    """

    weights: np.ndarray
    conflict: tuple[str, ...] = ()
    relaxed: Mapping[str, float] = field(default_factory=dict)

    @property
    def relaxation(self) -> str:
        """In words; empty if there was none."""
        widened = ", ".join(f"{name} to {value:.4g}" for name, value in self.relaxed.items())
        return widened and f"No portfolio met {' and '.join(self.conflict)}. Relaxed {widened}."


def optimise(problem: Problem) -> Solution:
    """Maximise expected return less costs and the price of risk. Raises ``Infeasible`` if relaxing does not help."""
    bounds = _bounds(problem)
    if (weights := _best(problem, bounds)) is not None:
        return Solution(weights)
    conflict = _conflict(problem, bounds)
    wider = _widened(problem, bounds)
    if wider is None or (weights := _best(problem, wider)) is None:
        remedy = (
            "Loosen one, or list it in relax" if set(conflict) & set(RELAXABLE) else "Loosen it, or score more stocks"
        )
        if not conflict:
            raise Infeasible("Too few stocks can be bought to invest the account.")
        raise Infeasible(
            f"No portfolio meets {' and '.join(conflict)} while untradable stocks stay as they are. {remedy}."
        )
    relaxed = {name: abs(float(wider[name].max())) for name in bounds if (wider[name] > bounds[name]).any()}
    return Solution(weights, conflict, relaxed)


def _bounds(problem: Problem) -> dict[str, np.ndarray]:
    limits, exposures = problem.limits, problem.risk.exposures
    sizes = {"style_limit": len(exposures.styles), "industry_limit": exposures.industries}
    bounds = {
        name: np.full(sizes.get(name, 1), -limit if name == "member_floor" else limit, float)
        for name in RELAXABLE
        if (limit := getattr(limits, name)) is not None and sizes.get(name, 1)
    }
    if limits.stock_margin is not None:
        bounds[STOCK_CAP] = limits.stock_multiple * problem.benchmark + limits.stock_margin
    return bounds


def _best(problem: Problem, bounds: Bounds) -> np.ndarray | None:
    """The optimum over all stocks, or None if there is none.

    Most of the market ends at 0, so we solve for the members, the holdings and the best of the rest. The dual prices
    then show whether any other stock would improve the result; those that would are added, until none is left.
    """
    chosen = (problem.benchmark > 0) | (problem.held > 0)
    gain = problem.alpha
    waiting = problem.buyable & ~chosen
    while True:
        candidates = np.flatnonzero(waiting)
        chosen[candidates[np.argsort(-gain[candidates], kind="stable")[:FIRST_CANDIDATES]]] = True
        programme, others = _Programme(problem, bounds, chosen), problem.buyable & ~chosen
        if not programme.maximise():
            if not others.any():
                return None
            chosen |= others
            waiting = np.zeros_like(others)
            continue
        gain = programme.gains()
        if not (waiting := others & (gain > PRICING_TOLERANCE)).any():
            return programme.weights()


def _conflict(problem: Problem, bounds: Bounds) -> tuple[str, ...]:
    """Drop each limit in turn, for good if the rest still cannot be met."""
    kept = dict(bounds)
    for name in reversed(list(bounds)):
        rest = {other: bound for other, bound in kept.items() if other != name}
        if _best(problem, rest) is None:
            kept = rest
    return tuple(kept)


def _widened(problem: Problem, bounds: Bounds) -> Bounds | None:
    """From the last limit in ``relax`` to the first, widen each as little as those that are already settled allow."""
    order = [name for name in dict.fromkeys(problem.limits.relax) if name in bounds]
    settled = {name: bound for name, bound in bounds.items() if name not in order}
    for name in reversed(order):
        if _best(problem, settled | {name: bounds[name]}) is not None:
            settled[name] = bounds[name]
            continue
        programme = _Programme(problem, settled, problem.buyable | (problem.benchmark > 0) | (problem.held > 0))
        if (excess := programme.least_excess(name, bounds[name])) is None:
            return None
        settled[name] = bounds[name] + np.where(excess > DUST, excess + ELBOW_ROOM, 0)
    return settled


class _Programme:
    """The problem over the ``chosen`` stocks, which must include all members and holdings."""

    def __init__(self, problem: Problem, bounds: Bounds, chosen: np.ndarray) -> None:
        self.problem, self.stocks = problem, np.flatnonzero(chosen)
        held, benchmark = PERCENT * problem.held[chosen], PERCENT * problem.benchmark[chosen]
        self.least = np.where(problem.sellable[chosen], 0, held)
        most = np.where(problem.buyable[chosen], PERCENT, held)
        if STOCK_CAP in bounds:
            most = np.minimum(most, PERCENT * bounds[STOCK_CAP][chosen])
        self.most = np.maximum(most, self.least)

        # Fixed weights are constants: as variables between equal bounds they would leave the solver no interior.
        self.free = free = np.flatnonzero(self.most > self.least)
        self.fixed = np.where(self.most > self.least, 0, self.least)
        if not len(free):
            raise Infeasible("No stock can be traded.")
        loadings, specific = problem.loadings[:, self.stocks], problem.risk.specific[chosen]
        self.x, self.factors, self.risk = cp.Variable(len(free)), cp.Variable(loadings.shape[0]), cp.Variable(1)
        x, factors = self.x, self.factors
        stuck = np.linalg.norm(np.delete(specific * (self.fixed - benchmark), free))
        deviations = [problem.risk_root @ factors, cp.multiply(specific[free], x - benchmark[free])]
        deviations.append([np.hypot(stuck, PERCENT * problem.risk.replication)])
        self.budget = cp.sum(x) == PERCENT - self.fixed.sum()
        self.exposure = loadings[:, free] @ x + loadings @ (self.fixed - benchmark) == factors
        self.constraints = [self.budget, self.exposure, x >= self.least[free], x <= self.most[free]]
        self.constraints.append(cp.SOC(self.risk[0], cp.hstack(deviations)))

        # The account ends fully invested, so purchases are the sales plus a constant, and only sales need variables.
        self.sold: cp.Expression = cp.Constant(np.delete(held - self.fixed, free).sum())
        if len(owned := np.flatnonzero(held[free])):
            self.sold += cp.sum(cp.pos(held[free][owned] - x[owned]))
        styles, member = len(problem.risk.exposures.styles), (benchmark > 0).astype(float)
        industries = factors[styles : styles + problem.risk.exposures.industries]
        self.measures: dict[str, list[cp.Expression]] = {
            "turnover": [self.sold],
            "tracking_error": [self.risk],
            "style_limit": [factors[:styles], -factors[:styles]] if styles else [],
            "industry_limit": [industries, -industries],
            "member_floor": [-(member[free] @ x + member @ self.fixed)],
        }
        for name in RELAXABLE:
            if name in bounds:
                self.constraints += [measure <= PERCENT * bounds[name] for measure in self.measures[name]]

    def maximise(self) -> bool:
        problem = self.problem
        utility = PERCENT * (problem.alpha[self.stocks[self.free]] @ self.x - problem.round_trip * self.sold)
        if problem.risk_aversion:
            utility -= problem.risk_aversion * cp.sum_squares(self.risk)
        if len(styles := np.flatnonzero(problem.style_aversion)):
            prices = problem.style_aversion[styles] * problem.risk.covariance.diagonal()[styles]
            utility -= prices @ cp.square(self.factors[styles])
        return _solve(cp.Minimize(-utility), self.constraints)

    def least_excess(self, name: str, bound: np.ndarray) -> np.ndarray | None:
        """By how much each of a limit's bounds must be passed, for the least total."""
        excess = cp.Variable(len(bound), nonneg=True)
        within = [measure <= PERCENT * bound + excess for measure in self.measures[name]]
        solved = _solve(cp.Minimize(cp.sum(excess)), self.constraints + within)
        return np.asarray(excess.value) / PERCENT if solved else None

    def gains(self) -> np.ndarray:
        """What the first unit of a stock outside the benchmark and the holdings would add, at the optimum's prices."""
        prices = self.exposure.dual_value @ self.problem.loadings + self.budget.dual_value
        return PERCENT * self.problem.alpha - prices

    def weights(self) -> np.ndarray:
        own, weights, held = self.fixed.copy(), np.zeros(len(self.problem.alpha)), self.problem.held
        own[self.free] = self.x.value
        weights[self.stocks] = own.clip(self.least, self.most) / PERCENT
        return np.where(abs(weights - held) < DUST, held, np.where(weights < DUST, 0, weights))


def _solve(objective: cp.Minimize, constraints: list[cp.Constraint]) -> bool:
    """Whether an optimum was found. Clarabel stalls only where the limits leave next to no room."""
    programme = cp.Problem(objective, constraints)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            programme.solve(solver=cp.CLARABEL, direct_solve_method="qdldl")
        except cp.SolverError:
            return False
    if programme.status == cp.OPTIMAL_INACCURATE:
        return all(np.max(constraint.violation()) < PERCENT * DUST for constraint in constraints)
    return programme.status == cp.OPTIMAL
