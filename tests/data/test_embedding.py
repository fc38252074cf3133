import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from typer.testing import CliRunner

from qlib_ext.cli import app
from qlib_ext.data import embedding
from qlib_ext.data.embedding import Holdings
from qlib_ext.data.embedding_als import PENALTY, factorise
from qlib_ext.data.embedding_chain import Chain
from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.importers import import_data
from qlib_ext.report.embedding import neighbour_shares

STOCKS = pd.Index([f"SH6000{number:02}" for number in range(60)])
STYLE = np.arange(60) // 15


def reports(period, funds=range(40), delay=21):
    """Each fund holds six stocks of one style. ``delay`` is in days, for all funds or for each."""
    period = pd.Timestamp(period)
    random, rows = np.random.default_rng(period.toordinal()), []
    for fund, days in zip(funds, np.broadcast_to(delay, len(funds)), strict=True):
        for stock in random.choice(STOCKS[fund % 4 == STYLE], 6, replace=False):
            rows.append((f"{fund:06}", period, period + pd.Timedelta(days=days), stock, random.uniform(0.02, 0.09)))
    return pd.DataFrame(rows, columns=["fund", "period_end", "known", "stock", "weight"])


def holdings(*frames, dimensions=3):
    store = SideStore(folder="side")
    store.write("holdings", *frames, replace=True)
    return Holdings(store, dimensions)


def quarters(first, count, **options):
    return [reports(period, **options) for period in pd.date_range(first, periods=count, freq="QE")]


def dense_objective(parameters, weights, dimensions):
    """The source's equation over every cell, with its gradient."""
    sides = parameters[1:].reshape(-1, dimensions + 1)
    funds, stocks = np.split(sides, [len(weights)])
    errors = parameters[0] + funds[:, :1] + stocks[:, 0] + funds[:, 1:] @ stocks[:, 1:].T - weights
    slopes = np.r_[np.c_[errors.sum(1), errors @ stocks[:, 1:]], np.c_[errors.sum(0), errors.T @ funds[:, 1:]]]
    gradient = np.r_[errors.sum(), (slopes + PENALTY * sides).ravel()]
    return (errors**2).sum() + PENALTY * (sides**2).sum(), 2 * gradient


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 50), st.integers(1, 40), st.integers(1, 8), st.integers(0, 99))
def test_sparse_als_reaches_the_objective_of_a_dense_optimiser(funds, stocks, dimensions, seed):
    random = np.random.default_rng(seed)
    weights = random.uniform(0.01, 0.1, (funds, stocks)) * (random.random((funds, stocks)) < 0.25)
    start = random.normal(0, 0.05, 1 + (funds + stocks) * (dimensions + 1))

    found = factorise(sparse.csr_array(weights), dimensions)

    sides = np.r_[np.c_[found.fund_bias, found.funds], np.c_[found.stock_bias, found.stocks]]
    ours = dense_objective(np.r_[found.mean, sides.ravel()], weights, dimensions)[0]
    best = optimize.minimize(dense_objective, start, (weights, dimensions), "L-BFGS-B", jac=True, tol=1e-11).fun
    assert found.objective(sparse.csr_array(weights)) == pytest.approx(ours)
    assert ours == pytest.approx(best, rel=1e-3, abs=1e-7)


def test_the_matrix_has_each_funds_mean_of_four_quarters_and_one_share_class():
    rows = pd.concat(quarters("2020-03-31", 5, funds=range(1, 9)))
    stopped = reports("2020-03-31", funds=[50])
    younger_class = rows[(rows["fund"] == "000003") & (rows["period_end"] > "2020-10")].assign(fund="000000")
    restated = rows.tail(1).assign(known=pd.Timestamp("2021-04-25"), weight=0.5)

    weights, stocks = holdings(rows, stopped, younger_class, restated).matrix(pd.Timestamp("2021-04-30"))

    recent = pd.concat([rows[rows["period_end"] > "2020-04"].iloc[:-1], restated])
    expected = recent.pivot_table("weight", "fund", "stock", "sum", fill_value=0) / 4
    assert list(stocks) == list(expected.columns)
    np.testing.assert_allclose(weights.toarray(), expected)


def test_a_listing_report_between_quarters_does_not_push_the_oldest_quarter_out():
    rows, day = quarters("2020-06-30", 4), pd.Timestamp("2021-06-15")
    before = holdings(*rows).matrix(day)[0].toarray()

    after = holdings(*rows, reports("2021-05-20", funds=[99])).matrix(day)[0].toarray()

    np.testing.assert_array_equal(after[:-1], before)


def test_a_refit_waits_for_half_of_the_funds_or_the_months_end():
    one_a_day = reports("2020-06-30", delay=np.arange(40) + 1)

    found = holdings(reports("2020-03-31"), one_a_day)

    assert list(found.refit_days.strftime("%m-%d")) == ["04-21", "07-20", "07-31", "08-31"]
    assert found.embedding("2020-07-30").day == pd.Timestamp("2020-07-20")


def test_funds_that_start_later_do_not_move_earlier_refits():
    early = reports("2020-03-31"), reports("2020-06-30", delay=np.arange(40) + 1)
    before = holdings(*early).refit_days

    after = holdings(*early, reports("2020-09-30", funds=range(200))).refit_days

    assert list(after) == [*before, pd.Timestamp("2020-10-21")]


@pytest.mark.parametrize("seed", range(3))
def test_a_days_vectors_are_those_of_a_store_that_ends_on_it(seed):
    random = np.random.default_rng(seed)
    rows = pd.concat(quarters("2020-03-31", 3, delay=random.integers(10, 70, 40)))
    whole = holdings(rows)
    days = pd.date_range(rows["known"].min(), "2020-12-31")
    vectors, in_force = Chain().through(whole, days[-1]).on(whole, days, STOCKS)

    for position in random.choice(len(days), 3):
        then = holdings(rows[rows["known"] <= days[position]])
        live, number = Chain().through(then, days[position]).on(then, days[[position]], STOCKS)
        np.testing.assert_array_equal(live[number[0]], vectors[in_force[position]])


def test_alignment_undoes_a_rotation_and_keeps_successive_fits_close():
    found = holdings(*quarters("2020-03-31", 6))
    fits = Chain().through(found, "2021-12-31").fits
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]

    turned = embedding.Embedding(fits[0].day, fits[0].stocks[5:], fits[0].vectors[5:] @ rotation)

    np.testing.assert_allclose(turned.aligned(fits[0]).vectors, fits[0].vectors[5:], atol=1e-6)
    assert (fits[-1].of(fits[0].stocks) * fits[0].vectors).sum(axis=1).mean() > 0.95


def test_a_stored_chain_keeps_its_axes_and_refits_only_what_is_asked_for(monkeypatch):
    first = holdings(*quarters("2020-03-31", 3))
    chain = Chain.load(Chain().through(first, "2020-12-31").stored())
    days = pd.to_datetime(["2020-01-02", "2020-05-06", "2020-12-31", "2022-12-01"])
    before, was = chain.on(first, days, STOCKS)
    more, fitted = holdings(*quarters("2019-03-31", 15)), []
    monkeypatch.setattr(embedding, "factorise", lambda *arguments: fitted.append(1) or factorise(*arguments))

    after, now = chain.on(more, days, STOCKS)

    assert len(fitted) == 1
    np.testing.assert_array_equal(after[now[:3]], before[was[:3]])
    assert not after[now[0]].any()
    assert 0 < abs(after[now[3]] - before[was[3]]).max() < 0.1
    with pytest.raises(DataError, match="Upgrade"):
        Chain.load(chain.stored() | {"format": 2})


def test_neighbours_and_concepts_find_the_funds_styles():
    found = holdings(*quarters("2020-03-31", 2))
    days, stocks = pd.to_datetime(["2020-04-20", "2020-07-21"]), STOCKS.str.lower().append(pd.Index(["SZ000001"]))

    closest = found.embedding("2020-08-01").neighbours("sh600021")
    chosen = found.concepts(days, stocks, np.ones((2, 61), bool)).chosen
    printed = CliRunner().invoke(
        app, ["data", "neighbours", "600021.SH", "--count", "2"], env={"QLIB_EXT_SIDE_URI": "side"}
    )

    assert set(STYLE[STOCKS.get_indexer(closest.index)]) == {1}
    assert closest.is_monotonic_decreasing
    assert len(closest.drop("SH600021", errors="ignore")) == 10
    assert not chosen[0].any()
    assert chosen[1, -1] == 0
    assert pd.Series(STYLE).groupby(chosen[1, :-1]).nunique().max() == 1
    header, *lines = printed.stdout.splitlines()
    assert header == "stock,similarity"
    assert list(STYLE[STOCKS.get_indexer([line[:8] for line in lines])]) == [1, 1]


def test_what_is_missing_is_named(caplog):
    with pytest.raises(DataError, match=r'has none. Run "qlib-ext data import holdings FILE"'):
        Holdings(SideStore(folder="side"))
    found = holdings(reports("2020-03-31"))
    with pytest.raises(DataError, match="public by 2020-04-20: the first imported are from 2020-04-21"):
        found.embedding("2020-04-20")
    with pytest.raises(DataError, match="No fund held SZ000001"):
        found.embedding("2020-04-21").neighbours("SZ000001")
    with pytest.raises(ConfigError, match="1 to 256 dimensions"):
        Holdings(dimensions=0)
    Chain().through(found, "2021").on(found, pd.to_datetime(["2021-06-01"]), STOCKS)
    assert "On 2021-06-01 the newest fund holdings are from 2020-04-21" in caplog.text


def test_one_fund_gives_no_vectors_and_no_neighbours_or_concepts():
    found = holdings(*quarters("2020-03-31", 2, funds=[0]))
    fit = found.embedding("2020-08-01")

    assert not fit.vectors.any()
    assert not found.concepts(pd.DatetimeIndex([fit.day]), STOCKS, np.ones((1, 60), bool)).chosen.any()
    with pytest.raises(DataError, match=r"Too few funds .* import holdings"):
        fit.neighbours(fit.stocks[0])


def test_real_neighbours_share_an_industry_three_times_as_often_as_chance(shared, monkeypatch):
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", "side")
    import_data("holdings", shared / "tables" / "holdings.csv.gz")
    import_data("industry", shared / "vendor" / "sw_StockClassifyUse_stock.xls")

    fit = Holdings().embedding("2022-09-01")

    industries = SideStore().timeline("industry").as_of(fit.day).set_index("stock")["industry"]
    industries = industries.reindex(fit.stocks).dropna()
    same, chance = neighbour_shares(fit.of(industries.index), industries).mean()
    assert same > 3 * chance
