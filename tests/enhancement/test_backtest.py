"""Whole accounts on the simulated market."""

import shutil

import numpy as np
import pandas as pd
import pytest

from qlib_ext.data.provider import Provider
from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.portfolio.options import Costs, ExchangeRules
from qlib_ext.portfolio.rules import tradable

pytest.importorskip("cvxpy")

from benchmarks.constraint_check import breaches
from qlib_ext.portfolio.enhancement.account import trade
from qlib_ext.portfolio.enhancement.backtest import enhance
from qlib_ext.portfolio.enhancement.options import Mandate, Terms


def rewritten(market, root, change):
    """A copy of the market, after ``change(symbol, field, days, values)`` has edited each file's values in place."""
    calendar = Provider(shutil.copytree(market, root)).calendar
    for path in root.glob("features/*/*.bin"):
        content = np.fromfile(path, "<f4")
        change(
            path.parent.name.upper(),
            path.name.split(".")[0],
            calendar[int(content[0]) :][: len(content) - 1],
            content[1:],
        )
        content.tofile(path)
    return Provider(root)


def test_an_independent_check_finds_every_limit_met(run, scores):
    bold = enhance(run.universe, scores, Mandate.of({"risk_aversion": 0}))

    found = breaches(bold.universe, bold.weights, bold.mandate.limits)

    assert len(found) == 6
    assert (found < 1e-6).all(axis=None), found
    assert (found[["industry_limit", "tracking_error"]] > -1e-6).any().all()


def test_the_check_sees_a_breach(run):
    tilted = run.weights.assign(target=run.weights["target"] * np.where(run.weights["benchmark"] > 0, 0.5, 4))

    found = breaches(run.universe, tilted, run.mandate.limits).max()

    assert (found[["budget", "tracking_error", "industry_limit", "stock_cap", "member_floor"]] > 1e-3).all()


def test_a_turnover_cap_binds_after_the_first_purchases(enhanced, provider):
    capped = enhanced(provider, terms=Terms(start_from="cash"), turnover=0.08)

    assert (breaches(capped.universe, capped.weights, capped.mandate.limits) < 1e-6).all(axis=None)
    np.testing.assert_allclose(capped.targets["turnover"], [0] + [0.08] * 5, atol=1e-6)


def test_the_parts_sum_to_the_excess_and_foresight_shows_as_specific_return(run):
    parts = run.attribution.parts

    np.testing.assert_allclose(parts.sum(axis=1), run.result.excess, atol=1e-12)
    assert parts["specific"].sum() > 0.02
    np.testing.assert_allclose(run.attribution.by_factor["style"].sum(axis=1), parts["style"], atol=1e-12)


def test_an_account_opens_with_the_benchmark_and_so_misses_none_of_the_first_days_move(run):
    first = run.weights.loc[run.report.index[0]]

    idle = trade(run.universe, lambda day, held: None, Terms()).report

    np.testing.assert_allclose(first["held"], first["benchmark"], atol=1e-12)
    assert idle["return"].iloc[0] == pytest.approx(run.report["bench_total_return"].iloc[0], abs=1e-9)
    assert run.report["cost"].iloc[0] > 0
    with pytest.raises(ConfigError, match="benchmark, cash"):
        Terms(start_from="index")


def test_the_account_follows_from_its_orders(enhanced, provider):
    run = enhanced(provider, end="2017-03-10", terms=Terms(start_from="cash"))
    orders, days = run.result.orders, run.report.index
    close = pd.DataFrame(provider.read(run.universe.stocks, ["close"], provider.calendar)["close"], provider.calendar)
    close = close.set_axis(run.universe.stocks, axis=1).ffill().loc[days].astype(float)
    signed = orders["dealt"].where(orders["side"] == "buy", -orders["dealt"])
    paid = (signed * orders["price"]).fillna(0) + orders["cost"]

    amounts = signed.groupby(level=[0, 1]).sum().unstack(fill_value=0).reindex(days, fill_value=0).cumsum()
    cash = 1e8 - paid.groupby(level=0).sum().reindex(days, fill_value=0).cumsum()

    np.testing.assert_allclose(run.report["account"], (amounts * close).sum(axis=1) + cash, rtol=1e-10)
    np.testing.assert_allclose(run.attribution.parts.sum(axis=1), run.result.excess, atol=1e-12)
    assert cash.min() >= 0
    assert (cash / run.report["account"]).max() < 0.05
    assert orders["cost"].sum() == pytest.approx(0.0015 * (orders["dealt"] * orders["price"]).sum(), rel=1e-3)


@pytest.mark.parametrize(("rebalance", "period"), [("monthly", "M"), ("weekly", "W"), ("daily", "D")])
def test_trades_are_on_each_periods_first_day(rebalance, period, enhanced, provider):
    run = enhanced(provider, start="2017-01-25", end="2017-02-07", rebalance=rebalance)

    days = run.report.index
    assert list(run.targets.index) == list(days[~days.to_period(period).duplicated()])
    assert set(run.result.orders.index.get_level_values(0)) <= set(run.targets.index)


def test_no_order_is_filled_against_the_exchanges_rules(run, provider):
    universe, rng = run.universe, np.random.default_rng(0)
    priced = universe.mark[0] > 0

    def churn(day, held):
        drawn = rng.random(len(held)) * priced
        return drawn / drawn.sum()

    result = trade(universe, churn, Terms(Costs(), ExchangeRules()))

    can, rows = tradable(provider, universe.stocks, universe.days[1:]), result.order_rows
    rows = rows[rows["placed"]]
    assert np.where(rows["buy"], can.buy[rows["day"], rows["stock"]], can.sell[rows["day"], rows["stock"]]).all()
    assert result.blocked.loc["suspended"].sum() and result.blocked.loc["limit_up", "buy"]
    assert result.blocked.loc["limit_down", "sell"] and not result.blocked.loc["limit_down", "buy"]
    bought = rows[rows["buy"]]
    cells = bought["day"] + 1, bought["stock"]
    lots = bought["dealt"] * universe.quotes["close"][cells] / universe.quotes.traded_close[cells] / 100
    np.testing.assert_allclose(lots, lots.round(), atol=1e-2)


def test_holding_the_benchmarks_weights_tracks_it(run):
    universe = run.universe

    def hold(day, held):
        return universe.benchmark(day - 1) if universe.days[day] in run.targets.index else None

    gap = trade(universe, hold, Terms()).report["return"] - run.report["bench_total_return"]

    assert gap.std() * 238**0.5 < 0.005


def test_nothing_after_a_close_changes_its_target(run, enhanced, market, scores, tmp_path):
    cut, rng = pd.Timestamp("2017-03-31"), np.random.default_rng(0)

    def scramble(symbol, field, days, values):
        if field != "factor":
            values[days > cut] *= rng.choice([0.9, 1.1, np.nan], (days > cut).sum(), p=[0.49, 0.49, 0.02])

    changed = rewritten(market, tmp_path / "changed", scramble)
    store = SideStore(changed.root)
    for kind, column in (("index-weights", "weight"), ("industry", "industry"), ("shares", "total_shares")):
        rows = store.timeline(kind).as_of(cut).assign(known=cut + pd.Timedelta(days=1))
        store.write(
            kind,
            rows.assign(**{column: rows.groupby(rows.get("index", rows["known"]))[column].transform(rng.permutation)}),
        )
    later = scores.index.get_level_values("datetime") > cut

    other = enhanced(changed, scores.mask(later, -scores), end="2017-05-05")

    pd.testing.assert_frame_equal(other.weights[:"2017-04-03"], run.weights[:"2017-04-03"], check_exact=True)
    assert not other.weights.loc["2017-05-02"].equals(run.weights.loc["2017-05-02"])


def test_a_hole_in_the_data_postpones_a_rebalance_and_gaps_in_one_stock_follow_the_rules(
    run, enhanced, market, tmp_path
):
    suspended, gone = run.weights.loc["2017-01-02", "target"].nlargest(2).index

    def punch(symbol, field, days, values):
        if not symbol.startswith("SH000"):
            values[days == "2017-01-31"] = np.nan
        if symbol == suspended:
            values[(days > "2017-01-20") & (days < "2017-02-10")] = np.nan

    provider = rewritten(market, tmp_path / "holed", punch)
    for path in (provider.root / "features" / gone.lower()).iterdir():
        content = np.fromfile(path, "<f4")
        content[: 2 + provider.calendar.get_loc("2017-01-16") - int(content[0])].tofile(path)

    holed = enhanced(provider, end="2017-02-15")

    assert list(holed.targets.index.strftime("%m-%d")) == ["01-02", "02-02"]
    kept = holed.weights.loc[("2017-02-02", suspended)]
    assert kept["target"] == kept["held"] > 0
    assert holed.result.orders.xs(gone, level=1)["cause"].iloc[-1] == "delisted"
    np.testing.assert_allclose(holed.attribution.parts.sum(axis=1), holed.result.excess, atol=1e-12)


def test_the_scale_of_the_scores_does_not_matter(run, enhanced, provider, scores):
    other = enhanced(provider, np.exp(scores * 10), end="2017-01-05")

    pd.testing.assert_frame_equal(other.weights, run.weights[:"2017-01-05"], check_index_type=False, atol=1e-5)


def test_scores_that_only_repeat_size_make_no_bet_on_it_unless_asked(run, enhanced, provider):
    universe = run.universe
    small = pd.concat({universe.days[0]: -pd.Series(universe.model.exposures(0).styles[0], universe.stocks)})

    bets = [
        enhanced(provider, small, **options).attribution.exposures["style", "size"] for options in ({}, {"neutral": []})
    ]

    assert abs(bets[0].iloc[0]) < 0.03 < 0.1 < -bets[1].iloc[0]
    with pytest.raises(ConfigError, match='"value", but the styles are: size'):
        enhanced(provider, small, neutral=["value"])


@pytest.mark.parametrize("options", [{"benchmark": "csi500"}, {"window": 100}])
def test_a_universe_refuses_a_mandate_that_it_was_not_read_for(options, run, scores):
    with pytest.raises(ConfigError, match="new Universe"):
        enhance(run.universe, scores, Mandate.of(options))


def test_dates_without_scores_are_an_error(enhanced, provider):
    with pytest.raises(DataError, match="predictions run from 2016-12-30 to 2017-06-29"):
        enhanced(provider, start="2017-09-01", end="2017-10-31")
