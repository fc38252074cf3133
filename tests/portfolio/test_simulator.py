import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.portfolio.options import Costs, ExchangeRules, QlibRules, TopK
from qlib_ext.portfolio.rules import tradable
from qlib_ext.portfolio.simulator import Simulator
from tests.portfolio.markets import rough_market, rough_scores, scores_of, write_market

A, B, C = "SH600001", "SH600002", "SH600003"
FREE, ONE = Costs(0, 0, 0), TopK(1, 1, risk_degree=1)


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    return rough_market(tmp_path_factory.mktemp("rough") / "data")


@pytest.fixture(scope="module")
def monthly(tmp_path_factory):
    """With a bar a month, so that the stocks whose prices end are delisted."""
    return rough_market(tmp_path_factory.mktemp("monthly") / "data", freq="MS")


def simulator(tmp_path, closes, scores, **market):
    provider = write_market(tmp_path / "data", closes, **market)
    return Simulator(provider, scores_of(provider, scores))


def held(result):
    return [list(day.index.get_level_values(1)) for _, day in result.holdings.groupby("datetime")]


def test_an_account_worked_out_by_hand(tmp_path):
    market = simulator(tmp_path, {A: [10, 10, 10.5, 11], B: [20, 20, 20, 21]}, {A: [1, 0, 0, 0], B: [0, 1, 1, 1]})

    report = market.run(TopK(1, 1), Costs(0.001, 0.002, 5), ExchangeRules(slippage=0.01), 10_000).report

    # 900 A for 9,000 + 9 + 90; sold for 9,450 - 18.9 - 94.5; then 400 B for 8,000 + 8 + 80.
    np.testing.assert_allclose(report["cash"], [10_000, 901, 2149.6, 2149.6])
    np.testing.assert_allclose(report["account"], [10_000, 9901, 10_149.6, 10_549.6])
    np.testing.assert_allclose(report.iloc[2][["return", "cost", "turnover"]] * 9901, [450, 201.4, 17_450])


def test_the_exchange_sells_at_limit_up_where_qlib_does_not(tmp_path):
    market = simulator(tmp_path, {A: [10, 10, 11], B: [10, 10, 9]}, {A: [1, 0], B: [0, 1]})

    exchange, qlib = (market.run(ONE, FREE, rules) for rules in (ExchangeRules(), QlibRules()))

    assert held(exchange) == [[A], [B]]
    assert not exchange.blocked.any(axis=None)
    assert held(qlib) == [[A], [A]]
    assert qlib.blocked.stack()[lambda count: count > 0].to_dict() == {
        ("limit_up", "sell"): 1,
        ("limit_down", "buy"): 1,
    }


@pytest.mark.parametrize(
    ("stock", "account", "shares"), [(A, 2590, 200), ("SH688001", 2590, 259), ("BJ830001", 1590, 159)]
)
def test_lots_by_board(tmp_path, stock, account, shares):
    market = simulator(tmp_path, {stock: [5, 5]}, {stock: 1}, fields={stock: {"factor": [0.5, 0.5]}})

    assert market.run(ONE, FREE, ExchangeRules(), account).holdings["amount"].item() * 0.5 == pytest.approx(shares)
    assert market.run(ONE, FREE, ExchangeRules(), account - 1000 - 600 * (stock == A)).blocked.loc["lot", "buy"] == 1


def test_a_delisting_frees_its_slot_and_a_suspension_does_not(tmp_path):
    closes = {A: [10, 10], B: [10, 10, np.nan, np.nan], C: [10] * 4}
    market = simulator(tmp_path, closes, {A: 3, B: 2, C: 1}, freq="QS")
    scores = scores_of(market.quotes.provider, {A: [3, -1, -1], B: 2, C: 1})

    result = market.run(TopK(2, 1, risk_degree=1), FREE, ExchangeRules(delisting_recovery=0.5), 20_000, scores)

    assert held(result) == [[A, B], [B, C], [B, C]]
    assert result.report["account"].tolist() == [20_000, 20_000, 15_000, 15_000]
    assert result.blocked.loc["delisted", "sell"] == 1


def test_prices_that_end_just_before_the_data_does_are_a_suspension(tmp_path):
    market = simulator(tmp_path, {A: [10, 10], B: [10] * 4}, {A: 2, B: 1})

    result = market.run(ONE, FREE, ExchangeRules(delisting_recovery=0), 20_000)

    assert held(result) == [[A]] * 3
    assert (result.report["account"] == 20_000).all()


def test_a_close_of_zero_is_a_suspension_and_no_loss_under_the_exchanges_rules(tmp_path):
    with np.errstate(divide="ignore"):
        gap = simulator(tmp_path, {A: [10, 10, 0, 11, 11]}, {A: 1})

    result = gap.run(ONE, FREE, ExchangeRules(), account=1000)

    assert result.report["account"].tolist() == [1000, 1000, 1000, 1100, 1100]
    assert gap.quotes.previous_close[3, 0] == 10


def test_the_quotes_are_freed_with_the_simulator(tmp_path):
    used = simulator(tmp_path, {A: [10, 10, 11]}, {A: 1})
    used.run()
    quotes = weakref.ref(used.quotes)

    gc.disable()
    try:
        del used
        assert quotes() is None
    finally:
        gc.enable()


def test_a_long_account_is_run_in_pieces_with_the_same_result(rough, monkeypatch):
    provider, stocks = rough
    prepared = Simulator(provider, rough_scores(provider, stocks, 0))
    whole = prepared.run(TopK(5, 2))
    monkeypatch.setattr("qlib_ext.portfolio.kernel.ROWS_AT_A_TIME", 0)

    pieces = prepared.run(TopK(5, 2))

    for table in ("report", "orders", "holdings"):
        pd.testing.assert_frame_equal(getattr(pieces, table), getattr(whole, table))


def test_a_volume_cap_spreads_a_sale_over_days(tmp_path):
    fields = {A: {"volume": [1e6, 10_500, 4500, 4500, 4500]}}
    market = simulator(tmp_path, {A: [10] * 5, B: [10] * 5}, {A: [1, 0, 0, 0], B: 0.5}, fields=fields)

    result = market.run(TopK(1, None), FREE, ExchangeRules(volume_cap=0.1), 1e6)

    assert result.holdings["amount"].xs(A, level=1).tolist() == [1000, 600, 200]
    assert result.blocked.loc["volume"].to_dict() == {"buy": 1, "sell": 2}


def test_only_qlibs_protocol_buys_an_index(tmp_path):
    market = simulator(tmp_path, {A: [10, 10]}, {A: 0, "SH000300": 1})

    assert held(market.run(ONE, FREE, QlibRules())) == [["SH000300"]]
    assert held(market.run(ONE, FREE, ExchangeRules())) == [[A]]


def test_ties_go_to_the_lower_code_whatever_the_row_order(tmp_path):
    provider = write_market(tmp_path / "data", dict.fromkeys([C, A, B], (10,) * 4))
    scores = scores_of(provider, dict.fromkeys([C, A, B], 1))

    for rows in (scores, scores[::-1], scores.swaplevel().to_frame()):
        assert held(Simulator(provider, rows).run(TopK(2, 1))) == [[A, B]] * 3


def test_without_n_drop_the_holdings_are_the_top_of_the_day_before(tmp_path):
    stocks = [f"SH60000{n}" for n in range(7)]
    provider = write_market(tmp_path / "data", dict.fromkeys(stocks, (10,) * 20))
    scores = scores_of(provider, dict(zip(stocks, np.random.default_rng(0).normal(size=(7, 19)), strict=True)))

    result = Simulator(provider, scores).run(TopK(5, None), rules=ExchangeRules())

    assert held(result) == [sorted(day.nlargest(5).index.get_level_values(1)) for _, day in scores.groupby("datetime")]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    seed=st.integers(0, 99),
    strategy=st.builds(
        TopK,
        st.integers(1, 15),
        st.none() | st.integers(0, 5),
        st.integers(0, 3),
        st.sampled_from([0.5, 1]),
        st.booleans(),
    ),
    costs=st.builds(Costs, *[st.sampled_from([0, 0.003])] * 2, st.sampled_from([0, 5, 300]), st.sampled_from([0, 0.1])),
    rules=st.builds(
        ExchangeRules,
        st.sampled_from(["close", "open"]),
        st.sampled_from([None, 0.02]),
        st.sampled_from([0, 0.01]),
        st.sampled_from([0, 1]),
    ),
    account=st.sampled_from([3000, 50_000, 1e7]),
)
def test_exchange_accounts_balance_and_obey_the_rules(monthly, seed, strategy, costs, rules, account):
    provider, stocks = monthly
    market = Simulator(provider, rough_scores(provider, stocks, seed), provider.calendar[0], provider.calendar[-1])

    result = market.run(strategy, costs, rules, account)

    def grid(values):
        return values.groupby(level=[0, 1]).sum().unstack().reindex(index=market.days, columns=stocks).fillna(0)

    fills = result.orders.query("dealt > 0")
    bought = fills["dealt"] * np.where(fills["side"] == "buy", 1, -1)
    cash = account - grid(bought * fills["price"] + fills["cost"]).sum(axis=1).cumsum()
    amounts = grid(bought).cumsum()
    closes = pd.DataFrame(market.quotes["close"], market.days, stocks).ffill().fillna(0)
    np.testing.assert_allclose(result.report["cash"], cash, atol=1e-6)
    np.testing.assert_allclose(result.report["account"], cash + (amounts * closes).sum(axis=1), atol=1e-6)
    np.testing.assert_allclose(
        account * (1 + result.report["return"] - result.report["cost"]).cumprod(), result.report["account"], atol=1e-6
    )
    assert cash.min() > -1e-4
    assert amounts.min(axis=None) > -1e-6

    traded, allowed = (
        grid(bought[fills["cause"] != "delisted"]).to_numpy(),
        tradable(provider, stocks, market.days, rules.deal_price),
    )
    assert allowed.buy[traded > 0].all()
    assert allowed.sell[traded < 0].all()
    assert not (abs(traded) > (rules.volume_cap or np.inf) * market.quotes["volume"] + 1e-3).any()
    lots = (traded * market.quotes["factor"])[traded > 0] / 100
    np.testing.assert_allclose(lots, lots.round(), rtol=1e-6)


@pytest.mark.parametrize("rules", [QlibRules(), ExchangeRules()])
def test_a_days_scores_and_later_prices_change_nothing_up_to_that_day(tmp_path, rules):
    rng = np.random.default_rng(0)
    closes, scores = np.round(rng.uniform(10, 11.3, (2, 8, 20)), 2), rng.normal(size=(2, 8, 20))
    closes[1, :, :11], scores[1, :, :10] = closes[0, :, :11], scores[0, :, :10]
    stocks = [f"SH60000{n}" for n in range(8)]

    first, second = (
        simulator(
            tmp_path / str(n), dict(zip(stocks, closes[n], strict=True)), dict(zip(stocks, scores[n], strict=True))
        )
        .run(TopK(3, 2), rules=rules)
        .report
        for n in range(2)
    )

    pd.testing.assert_frame_equal(first[:11], second[:11])
    assert first["account"].iloc[11] != second["account"].iloc[11]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"start": "2030-01-01", "end": "2031-01-01"}, DataError, "calendar .* covers 2019-01-07 to 2019-02-07"),
        ({"end": "2031-01-01"}, DataError, "calendar"),
        ({"start": "2019-02-01", "end": "2019-01-10"}, DataError, "in that order"),
        ({"start": "2019-01-12", "end": "2019-01-13"}, DataError, "No trading day"),
        ({"start": "2019-02-01", "end": "2019-02-05"}, DataError, "No score can be traded"),
        ({"start": "soon"}, ConfigError, 'start_time is "soon"'),
        ({"benchmark": "SH000852"}, DataError, "SH000852 has no data .* SH000300, SH000905"),
        ({"benchmark": ["SH000300", "SH000852"]}, DataError, "SH000852"),
        ({"benchmark": "SH600004", "end": "2019-02-07"}, DataError, "SH600004 has no data on 1. of"),
    ],
)
def test_bad_dates_and_benchmarks(rough, options, error, message):
    provider, _ = rough

    with pytest.raises(error, match=message):
        Simulator(provider, scores_of(provider, {A: [1] * 5}), **options)


def test_bad_predictions(rough):
    provider, _ = rough
    scores = scores_of(provider, {A: [1] * 5})

    with pytest.raises(DataError, match="empty"):
        Simulator(provider, scores[:0])
    with pytest.raises(DataError, match="not in the calendar"):
        Simulator(provider, scores.rename(lambda day: day + pd.DateOffset(years=5), level=0))
    with pytest.raises(DataError, match=f"No quotes are loaded for {B}"):
        Simulator(provider, scores).run(scores=scores_of(provider, {B: 1}))


@pytest.mark.parametrize(
    ("options", "name", "value"),
    [
        (TopK, "topk", 0),
        (TopK, "n_drop", 1.5),
        (Costs, "open_cost", "5bp"),
        (ExchangeRules, "volume_cap", 10),
        (ExchangeRules, "volume_cap", 0),
    ],
)
def test_bad_options(options, name, value):
    with pytest.raises(ConfigError, match=name):
        options(**{name: value})
