import numpy as np
import pandas as pd
import pytest

from qlib_ext.analysis.factor import Factor
from qlib_ext.analysis.options import FactorOptions
from qlib_ext.analysis.signal import Signal
from qlib_ext.analysis.universes import universes
from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.portfolio.rules import tradable
from qlib_ext.report.study import study


@pytest.fixture(scope="module")
def predictions(foresight):
    return foresight(0.05)


@pytest.fixture(scope="module")
def tables(predictions, provider):
    return study(predictions, provider)


def returns(close, horizon=1, lag=1):
    return (close.shift(-lag - horizon) / close.shift(-lag) - 1).stack().rename("label")


def rank_ics(scores, labels, least=2):
    pairs = pd.concat([scores, labels], axis=1, join="inner").dropna()
    ranked = pairs.groupby("datetime").rank()
    return ranked.groupby("datetime").corr(min_periods=least).iloc[::2, 1].droplevel(1).dropna()


def test_rank_ic_by_time_and_horizon_equals_pandas(tables, predictions, close):
    daily = rank_ics(predictions, returns(close))

    np.testing.assert_allclose(tables["daily_ic"]["rank_ic"], daily)
    expected = [daily.mean(), daily.sem(), daily.mean() / daily.std(), len(daily)]
    np.testing.assert_allclose(tables["ic"].loc["all", ["rank_ic", "rank_ic_se", "rank_icir", "days"]], expected)
    np.testing.assert_allclose(tables["ic_by_year"]["rank_ic"], daily.groupby(daily.index.year).mean())
    np.testing.assert_allclose(tables["ic_by_month"]["rank_ic"], daily.groupby(daily.index.to_period("M")).mean())
    week = tables["ic_by_horizon"].loc[5]
    assert week["rank_ic"] == pytest.approx(rank_ics(predictions, returns(close, 5)).mean())
    assert week["last_day_rank_ic"] == pytest.approx(rank_ics(predictions, returns(close, lag=5)).mean())


def test_subsets_hold_the_members_of_each_day(tables, predictions, close, provider):
    rows = predictions.reset_index()
    timeline, spans = SideStore(provider.root).timeline("industry"), provider.spans("csi300")
    industry = tables["ic_by_industry"]["stocks"].idxmax()
    in_industry = rows.merge(timeline.rows, left_on="instrument", right_on="stock").query(
        "industry == @industry and known <= datetime and not until <= datetime"
    )
    in_index = rows.merge(spans, left_on="instrument", right_on="stock").query("start <= datetime <= end")

    for members, row in ((in_industry, ("ic_by_industry", industry)), (in_index, ("ic_by_universe", "CSI300"))):
        scores = members.set_index(["datetime", "instrument"])["score"]
        assert tables[row[0]].loc[row[1], "rank_ic"] == pytest.approx(rank_ics(scores, returns(close), 5).mean())
    assert {"CSI500", "CSI800", "ChiNext"} <= set(tables["ic_by_universe"].index)


def test_an_index_that_only_has_imported_weights_is_a_sub_universe(predictions, close, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", str(tmp_path))
    members = predictions["2017-01-03"].index[:40]
    weights = pd.DataFrame(
        {"stock": members, "known": pd.Timestamp("2017-01-03"), "index": "SH000852", "weight": 0.025}
    )
    SideStore().write("index-weights", weights)

    tables = study(predictions, provider)

    expected = rank_ics(predictions.loc["2017-01-03":, members], returns(close))
    assert tables["ic_by_universe"].loc["CSI1000", "rank_ic"] == pytest.approx(expected.mean())
    assert "ic_by_industry" not in tables
    assert "size" not in tables["styles"].index
    assert tables["basis"]["value"][["caps", "industries"]].str.startswith("none").all()


def test_weights_over_a_year_old_name_no_members(predictions, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", str(tmp_path))
    members = predictions["2017-01-03"].index[:40]
    weights = {"stock": members, "known": pd.Timestamp("2016-01-04"), "index": "SH000852", "weight": 0.025}
    SideStore().write("index-weights", pd.DataFrame(weights))
    signal = Signal.of(predictions, provider)

    inside = universes(provider, signal)["CSI1000"]

    assert signal.days[inside.any(axis=1)][-1] == pd.Timestamp("2017-01-03")


def test_tradable_tables_leave_out_stocks_at_a_limit_the_next_day(tables, predictions, close, provider):
    masks = tradable(provider, close.columns, close.index)
    free = pd.DataFrame(masks.buy & masks.sell, close.index, close.columns).shift(-1, fill_value=False).stack()

    expected = rank_ics(predictions[free[predictions.index]], returns(close))

    assert tables["tradable_ic"].loc["all", "rank_ic"] == pytest.approx(expected.mean())
    assert tables["tradable_ic"].loc["all", "stocks"] < tables["ic"].loc["all", "stocks"]
    assert not tables["tradable_groups"].equals(tables["groups"])


def test_foresight_survives_neutralising_and_orders_the_groups(tables):
    assert tables["neutral_ic"].loc["styles and industries", "rank_ic"] > 0.2
    assert tables["groups_by_universe"].loc["all", "monotonicity"] == pytest.approx(1)
    assert tables["precision"].loc[5, "precision"] > tables["precision"].loc[5, "base_rate"] + 0.1


def test_a_style_in_disguise_is_found_out(close, provider):
    price = close.ffill()
    reversal = -np.log(price / price.shift(20)).where(close.notna()).loc["2017-01":"2017-02"].stack().dropna()

    assert study(reversal, provider)["styles"].loc["reversal", "correlation"] == pytest.approx(-1, abs=1e-4)


def test_every_row_is_used_or_dropped_for_a_cause(foresight, provider, close):
    predictions = foresight(0.05, start="2017-10-01", end=None).copy()
    predictions.iloc[0] = np.nan
    predictions.loc[(predictions.index[0][0], "SH000300")] = 1.0

    rows = study(predictions, provider)["dropped"]["rows"]

    assert rows.sum() == len(predictions)
    assert (rows["no score"], rows["index, not a stock"], rows["no label"]) == (1, 1, 0)
    assert rows["label ends after the data"] == close.tail(2).count().sum()
    assert rows["no price at the label's start"] > 0


@pytest.mark.parametrize(("horizon", "lag"), [(1, 1), (1, 0), (20, 1), (19, 0), (60, 1)])
def test_a_runs_own_label_is_recognised(predictions, provider, close, horizon, lag):
    label = np.log1p(returns(close, horizon, lag)).to_frame("LABEL0")

    found = Factor.of(Signal.of(predictions, provider), provider, FactorOptions(), label).label

    assert (found.horizon, found.lag) == (horizon, lag)
    assert "ranks as" in found.description


def test_a_strange_label_is_used_with_cautious_errors_unless_a_horizon_is_named(predictions, provider, foresight):
    signal, label = Signal.of(predictions, provider), foresight(10, seed=1)

    own = Factor.of(signal, provider, FactorOptions(), label).label
    named = Factor.of(signal, provider, FactorOptions(horizon=5), label).label

    np.testing.assert_array_equal(own.values, signal.align(label))
    assert (own.lag, own.horizon, named.description) == (None, 20, "Ref($close,-6)/Ref($close,-1)-1")


def test_excess_over_an_index(predictions, provider):
    tables = study(predictions, provider, FactorOptions(benchmark="SH000300", rebalance="monthly", groups=3))

    daily = tables["group_returns"]
    index = provider.read(["SH000300"], ["close"], daily.index)["close"][:, 0]
    np.testing.assert_allclose(daily["benchmark"][1:], index[1:] / index[:-1] - 1, atol=1e-6)
    np.testing.assert_allclose(daily["excess"], daily["3"] - daily["benchmark"])
    with pytest.raises(DataError, match="benchmark SH000999 has no prices"):
        study(predictions, provider, FactorOptions(benchmark="SH000999"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", ["one day", "three stocks", "constant"])
def test_thin_predictions_still_give_tables(predictions, provider, case):
    thin = {
        "one day": predictions.loc["2017-03-01":"2017-03-01"],
        "three stocks": predictions.groupby("datetime").head(3),
        "constant": predictions.loc["2017-03-01":] * 0,
    }[case]

    tables = study(thin, provider)

    assert tables["dropped"]["rows"].sum() == len(thin)
    assert ("groups" in tables) == (case != "three stocks")
    assert np.isnan(tables["ic"].loc["all", "rank_ic"]) == (case == "constant")


def test_predictions_with_no_future_yet(foresight, provider):
    with pytest.raises(DataError, match="Update the data"):
        study(foresight(0.1, start=provider.calendar[-2], end=None), provider)


@pytest.mark.parametrize(
    "options",
    [{"groups": 1}, {"rebalance": "weekly"}, {"rebalance": 0}, {"horizons": 5}, {"top": [2.5]}, {"price": "mid"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        FactorOptions(**options)


@pytest.mark.parametrize(
    ("start", "end", "span"),
    [
        (("open", 1), ("open", 2), "1-day return from the next open"),
        (("open", 0), ("open", 5), "5-day return from the same open (not tradable)"),
        (("open", 1), ("close", 1), "1-day return from an unknown start"),
    ],
)
def test_a_label_from_the_next_open_is_not_taken_for_an_untradable_one(predictions, provider, close, start, end, span):
    bars = provider.read(close.columns, ["open", "close"], close.index)
    first, last = (pd.DataFrame(bars[price], close.index, close.columns).shift(-lag) for price, lag in (start, end))

    basis = study(predictions, provider, label=(last / first - 1).stack())["basis"]["value"]

    assert basis["span"] == span


def test_a_large_study_is_worked_in_pieces_with_the_same_result(tables, predictions, provider, monkeypatch):
    monkeypatch.setattr("qlib_ext.analysis.styles.STRETCH_CELLS", 5000)
    monkeypatch.setattr("qlib_ext.portfolio.rules.LARGE_BLOCK_CELLS", 5000)
    monkeypatch.setattr("qlib_ext.analysis.ic.BLOCK_CELLS", 10_000)

    for name, table in study(predictions, provider).items():
        pd.testing.assert_frame_equal(table, tables[name], atol=1e-6, obj=name)
