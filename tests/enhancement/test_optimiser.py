"""The optimiser against the problem written out densely, over all stocks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

cp = pytest.importorskip("cvxpy")

from qlib_ext.portfolio.enhancement import optimiser  # noqa: E402
from qlib_ext.portfolio.enhancement.factors import Exposures, Risk  # noqa: E402
from qlib_ext.portfolio.enhancement.optimiser import Infeasible, Problem, optimise  # noqa: E402
from qlib_ext.portfolio.enhancement.options import Limits  # noqa: E402

STOCKS, MEMBERS, STYLES, INDUSTRIES = 90, 30, 3, 4


def made_up(seed=0, hidden=2, **limits):
    rng = np.random.default_rng(seed)
    exposures = Exposures(
        rng.normal(size=(STYLES, STOCKS)), np.arange(STOCKS) % INDUSTRIES, INDUSTRIES, np.ones(STOCKS)
    )
    root = rng.normal(0, 0.04, (STYLES + INDUSTRIES,) * 2)
    risk = Risk(exposures, root @ root.T, rng.uniform(0.15, 0.4, STOCKS), rng.normal(0, 0.08, (hidden, STOCKS)))
    risk = replace(risk, replication=0.01)
    benchmark = np.r_[rng.dirichlet(np.full(MEMBERS, 5)), np.zeros(STOCKS - MEMBERS)]
    held = 0.9 * benchmark
    held[MEMBERS : MEMBERS + 8] = 0.012
    trading = rng.random(STOCKS) > 0.1
    buyable = trading & (rng.random(STOCKS) > 0.05)
    return Problem(rng.normal(0, 0.01, STOCKS), risk, benchmark, held, buyable, trading, Limits(**limits), 0.003)


def dense(problem):
    risk = problem.risk
    styles, dummies = risk.exposures.styles, np.eye(INDUSTRIES)[risk.exposures.industry].T
    loadings = np.vstack([styles, dummies])
    return (
        styles,
        dummies,
        loadings.T @ risk.covariance @ loadings + risk.hidden.T @ risk.hidden + np.diag(risk.specific**2),
    )


def reference(problem):
    (styles, dummies, covariance), limits, held = dense(problem), problem.limits, problem.held
    w = cp.Variable(STOCKS, nonneg=True)
    active, sold = w - problem.benchmark, cp.sum(cp.pos(held - w))
    risk = np.linalg.cholesky(covariance).T @ active
    cap = 1.5 * problem.benchmark + 0.02
    constraints = [
        cp.sum(w) == 1,
        cp.norm(risk) <= (limits.tracking_error**2 - 0.01**2) ** 0.5,
        cp.abs(styles @ active) <= limits.style_limit,
        cp.abs(dummies @ active) <= limits.industry_limit,
        w <= np.where(problem.sellable, cap, 1),
        cp.sum(w[:MEMBERS]) >= limits.member_floor,
        w <= np.where(problem.buyable, 1, held),
        w >= np.where(problem.sellable, 0, held),
        sold <= (limits.turnover or 1),
    ]
    utility = problem.alpha @ w - 0.0015 * cp.norm1(w - held) - problem.risk_aversion * cp.sum_squares(risk)
    utility -= problem.style_aversion[1] * problem.risk.covariance[1, 1] * cp.square(styles[1] @ active)
    cp.Problem(cp.Maximize(100 * utility), constraints).solve(solver=cp.CLARABEL)
    return w.value


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from([None, 0.2]), st.sampled_from([0, 2]), st.sampled_from([0, 2]))
def test_screening_finds_the_optimum_over_all_stocks(seed, turnover, aversion, hidden):
    problem = replace(made_up(seed, hidden, turnover=turnover, style_limit=0.1), risk_aversion=aversion)
    problem = replace(problem, style_aversion=np.array([0, 20 * aversion, 0]))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(optimiser, "FIRST_CANDIDATES", 2)
        solution = optimise(problem)

    assert not solution.relaxed
    np.testing.assert_allclose(solution.weights, reference(problem), atol=5e-5)
    np.testing.assert_array_equal(solution.weights[~problem.sellable], problem.held[~problem.sellable])
    active = solution.weights - problem.benchmark
    assert problem.risk.tracking_error(active) == pytest.approx((active @ dense(problem)[2] @ active + 0.01**2) ** 0.5)


def stuck_outside(weight, **limits):
    """One suspended stock outside the benchmark has this weight."""
    problem = made_up(**limits)
    held, trading = problem.benchmark * (1 - weight), np.arange(STOCKS) != STOCKS - 1
    held[-1] = weight
    return replace(problem, held=held, buyable=trading, sellable=trading)


def test_an_infeasible_day_names_only_the_limits_in_conflict():
    problem = made_up(turnover=0.01, member_floor=0.95, tracking_error=0.2, industry_limit=0.2, relax=[])

    with pytest.raises(Infeasible, match="meets turnover and member_floor while"):
        optimise(problem)


@pytest.mark.parametrize("order", [["turnover", "member_floor"], ["member_floor", "turnover"]])
def test_the_first_limit_in_the_order_gives_way_and_no_further_than_it_must(order):
    problem = made_up(turnover=0.01, member_floor=0.95, tracking_error=0.2, industry_limit=0.2, relax=order)
    problem = replace(problem, buyable=np.ones(STOCKS, bool), sellable=np.ones(STOCKS, bool))

    solution = optimise(problem)

    # 9.6% lies outside the benchmark.
    least = {"turnover": 0.046, "member_floor": 0.914}[order[0]]
    assert solution.relaxed == {order[0]: pytest.approx(least, abs=2e-4)}
    assert solution.relaxation.startswith(f"No portfolio met turnover and member_floor. Relaxed {order[0]} to 0.")


def test_only_the_industry_that_is_stuck_is_let_out():
    problem = stuck_outside(0.4, tracking_error=None, style_limit=None, member_floor=None, industry_limit=0.06)

    solution = optimise(problem)

    active = dense(problem)[1] @ (solution.weights - problem.benchmark)
    assert solution.conflict == ("industry_limit",)
    assert solution.weights[-1] == 0.4
    assert active[(STOCKS - 1) % INDUSTRIES] == pytest.approx(solution.relaxed["industry_limit"], abs=2e-4)
    assert np.count_nonzero(abs(active) > 0.06 + 1e-6) == 1


def test_a_limit_outside_the_order_never_gives_way():
    with pytest.raises(Infeasible, match="tracking_error"):
        optimise(stuck_outside(0.19, relax=["turnover", "member_floor"]))


def test_stock_caps_that_cannot_hold_the_account_are_named():
    with pytest.raises(Infeasible, match="stock_cap"):
        optimise(made_up(stock_multiple=0, stock_margin=0.001))


def test_sales_that_a_cap_of_nothing_forces_count_as_turnover():
    everyone = np.ones(STOCKS, bool)
    problem = replace(made_up(stock_margin=0, turnover=0.05), buyable=everyone, sellable=everyone)

    solution = optimise(problem)

    assert solution.conflict == ("turnover", "stock_cap")
    assert solution.relaxed == {"turnover": pytest.approx(0.096, abs=2e-4)}


def test_nothing_to_trade_is_said_plainly():
    nobody = np.zeros(STOCKS, bool)

    with pytest.raises(Infeasible, match="No stock can be traded"):
        optimise(replace(made_up(), buyable=nobody, sellable=nobody))
