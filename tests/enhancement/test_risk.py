import shutil

import numpy as np
import pandas as pd
import pytest

from qlib_ext.analysis.styles import Styles, standardise
from qlib_ext.data.provider import Provider
from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.portfolio.benchmark import member_weights, total_returns
from qlib_ext.portfolio.enhancement.factors import Exposures
from qlib_ext.portfolio.enhancement.options import Mandate
from qlib_ext.portfolio.enhancement.replication import Replication
from qlib_ext.portfolio.enhancement.risk import STYLES, _covariance, _second_order
from qlib_ext.portfolio.enhancement.universe import Universe
from tests.portfolio.markets import write_market


def test_the_regression_is_weighted_least_squares_with_a_dummy_for_each_industry():
    rng = np.random.default_rng(0)
    exposures = Exposures(rng.normal(size=(3, 60)), rng.integers(4, size=60), 5, rng.uniform(1, 9, 60))
    returns = np.r_[np.nan, rng.normal(0, 0.02, 59)]

    found = exposures.regress(returns)

    design, root = np.c_[exposures.styles.T, np.eye(4)[exposures.industry]][1:], exposures.weight[1:] ** 0.5
    expected = np.linalg.lstsq(design * root[:, None], returns[1:] * root, rcond=None)[0]
    np.testing.assert_allclose(np.r_[found[1:4], found[0] + found[4:8]], expected, atol=1e-9)
    np.testing.assert_allclose(exposures.explained(found)[1:], design @ expected, atol=1e-9)
    assert np.isnan(found[8])


def test_the_styles_are_those_of_the_factor_study(run, provider):
    universe = run.universe
    everyone = np.array([universe.model.exposures(day).weight > 0 for day in range(len(universe.days))])

    raw = Styles(provider, universe.stocks, universe.days).on(slice(0, len(everyone)), everyone)

    assert set(universe.model.styles) == set(STYLES)
    for name, values in zip(universe.model.styles, universe.model.exposures(30).styles, strict=True):
        np.testing.assert_allclose(values, standardise(raw[name])[30], atol=1e-4)


def test_the_covariance_is_exponentially_weighted(run):
    model, options = run.universe.model, run.mandate.risk
    returns = np.array([model.factor_returns(20 - age)[1:8] for age in range(options.window)])
    weights = 0.5 ** (np.arange(options.window) / options.factor_half_life)

    covariance = model.risk(20, run.universe.benchmark(20)).covariance

    factors = np.isfinite(model.factor_returns(20)[1:]).sum() + options.hidden_factors
    second_order = 1 / (1 - factors * (weights @ weights) / weights.sum() ** 2)
    expected = 238 * second_order**2 * (returns.T * weights) @ returns / weights.sum()
    np.testing.assert_allclose(covariance[:7, :7], expected)


def test_the_allowances_for_an_optimiser_can_be_switched_off(run, provider):
    day = run.universe.days[1]
    plain = Universe(provider, provider.days(day, day), Mandate.of({"second_order": False, "specific_scale": 1})).risk(
        0
    )

    raised = run.universe.risk(0)

    np.testing.assert_allclose(raised.specific, 1.3 * plain.specific, rtol=1e-4)
    assert (raised.covariance.diagonal() > 1.1 * plain.covariance.diagonal()).all()


def test_the_second_order_factor_is_what_an_optimiser_makes_of_a_sample_covariance():
    rng, weights, ratios = np.random.default_rng(0), 0.5 ** (np.arange(240) / 60), []
    for _ in range(50):
        sample = _covariance(rng.normal(size=(240, 40)), weights)
        best = np.linalg.solve(sample, rng.normal(size=40))
        ratios.append((best @ best / (best @ sample @ best)) ** 0.5)

    assert _second_order(40, weights) == pytest.approx(np.mean(ratios), rel=0.06)
    assert _second_order(40, weights[:40]) == 2


def test_the_error_of_replication_is_the_members_recent_gap_to_the_index_without_its_outliers(tmp_path):
    moves = np.r_[0, np.tile([0.001, -0.001], 60)]
    moves[90], moves[101:] = 0.05, 10 * moves[101:]
    provider = write_market(tmp_path / "data", {"SH600000": [10] * 121, "SH000300": list(np.cumprod(1 + moves))})
    row = {"stock": "SH600000", "known": provider.calendar[:1].as_unit("ns"), "weight": 1.0, "index": "SH000300"}
    SideStore(provider.root).write("index-weights", pd.DataFrame(row))

    found = Replication(provider, "SH000300", provider.calendar[20:], 80)

    assert found.error(0) == 0
    assert found.error(80) == pytest.approx(0.001 * 238**0.5, rel=0.02)
    assert found.error(100) > 0.05


def test_a_forecast_does_not_depend_on_the_days_asked_for(run, provider):
    day = run.universe.days[60]
    short = Universe(provider, provider.days(day, day), run.mandate)

    near, far = short.risk(1), run.universe.risk(60)

    np.testing.assert_allclose(near.covariance, far.covariance, rtol=1e-4, atol=1e-8)
    np.testing.assert_allclose(near.specific, far.specific, rtol=1e-4)
    assert near.replication == pytest.approx(far.replication) and far.replication > 0


def test_benchmark_weights_drift_and_wait_until_they_are_known(tmp_path):
    provider = write_market(
        tmp_path / "data", {"SH600000": [10, 20, 20, 20, 20, 20], "SH600001": [5, 5, np.nan, 5, 5, 10]}
    )
    rows = [("SH600000", "2019-01-07", 0.45), ("SH600001", "2019-01-07", 0.45), ("SH600009", "2019-01-07", 0.1)]
    rows += [("SH600000", "2019-01-12", 0.5), ("SH600001", "2019-01-12", 0.5)]  # a Saturday
    table = pd.DataFrame(rows, columns=["stock", "known", "weight"]).assign(index="SH000300")
    SideStore(provider.root).write("index-weights", table.astype({"known": "datetime64[ns]"}))

    weights = member_weights(provider, "SH000300", provider.calendar, pd.Index(["SH600000", "SH600001"]))

    np.testing.assert_allclose(weights[:, 0], [1 / 2, 2 / 3, 2 / 3, 2 / 3, 2 / 3, 1 / 3])
    np.testing.assert_allclose(weights.sum(axis=1), 1)


def test_the_total_return_is_the_backtests(run, provider):
    expected = total_returns(provider, "SH000300", run.report.index)

    np.testing.assert_allclose(run.report["bench_total_return"], expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["index-weights", "industry", "shares"])
@pytest.mark.parametrize("late", [False, True])
def test_missing_side_data_says_what_to_import(kind, late, market, enhanced, tmp_path, monkeypatch):
    side = shutil.copytree(market / "side", tmp_path / "side")
    rows = SideStore(folder=side).timeline(kind).as_of(pd.Timestamp("2017-03-01"))
    (side / f"{kind}.parquet").unlink()
    if late:
        SideStore(folder=side).write(kind, rows.assign(known=pd.Timestamp("2017-03-01")))
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", str(side))

    with pytest.raises(DataError, match=f"qlib-ext data import {kind} FILE"):
        enhanced(Provider(market))


@pytest.mark.parametrize(
    "options",
    [
        {"tracking_error": 4},
        {"rebalance": "yearly"},
        {"relax": ["size"]},
        {"exposures": ["$close"]},
        {"window": 5},
        {"second_order": "no"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        Mandate.of(options)


def export(run, root, change=lambda tables: tables):
    """Our own forecasts for each rebalance, in Qlib's layout."""
    universe, model = run.universe, run.universe.model
    for day in universe.days.get_indexer(run.targets.index) - 1:
        risk, factors = model.risk(day, universe.benchmark(day)), [*model.styles, *model.industries]
        covered = risk.exposures.weight > 0
        tables = {
            "factor_exp": pd.DataFrame(risk.exposures.matrix.toarray().T, universe.stocks, factors)[covered],
            "factor_cov": pd.DataFrame(risk.covariance / 238, factors, factors),
            "specific_risk": pd.Series(risk.specific / 238**0.5, universe.stocks)[::-1],
        }
        (folder := root / f"{universe.days[day]:%Y%m%d}").mkdir(parents=True)
        for name, table in change(tables).items():
            table.to_pickle(folder / f"{name}.pkl")
    return root


def test_a_supplied_model_replaces_ours(enhanced, provider, tmp_path):
    ours = enhanced(provider, end="2017-02-10", hidden_factors=0)

    supplied = enhanced(provider, end="2017-02-10", risk_model=export(ours, tmp_path / "model"))

    pd.testing.assert_series_equal(supplied.report["return"], ours.report["return"], atol=1e-5, rtol=0)
    assert list(supplied.universe.model.styles) == list(ours.universe.model.styles)
    np.testing.assert_allclose(supplied.attribution.parts.sum(axis=1), supplied.result.excess, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("specific_risk", lambda table: table * 100, "daily fractions"),
        ("factor_cov", lambda table: -table, "must be a covariance"),
        ("factor_cov", lambda table: table.iloc[1:, 1:], "must be a covariance"),
        ("factor_exp", lambda table: table.iloc[:20], "% of the benchmark"),
        ("factor_exp", lambda table: table.assign(size=table["size"] > 0), "read as industries"),
    ],
)
def test_a_faulty_supplied_model_is_refused(name, change, message, run, enhanced, provider, tmp_path):
    root = export(run, tmp_path / "model", lambda tables: tables | {name: change(tables[name])})

    with pytest.raises(DataError, match=message):
        enhanced(provider, end="2017-01-10", risk_model=root)


def test_a_supplied_model_is_not_read_before_its_date(run, enhanced, provider, tmp_path):
    shutil.rmtree(export(run, tmp_path / "model") / "20161230")

    with pytest.raises(DataError, match="no risk model of 2016-12-30"):
        enhanced(provider, risk_model=tmp_path / "model")


def test_a_large_model_is_worked_in_pieces_with_the_same_result(run, enhanced, provider, monkeypatch):
    monkeypatch.setattr("qlib_ext.analysis.styles.STRETCH_CELLS", 10_000)

    pd.testing.assert_frame_equal(enhanced(provider).attribution.exposures, run.attribution.exposures, atol=1e-5)


def test_a_market_past_the_limit_is_refused_with_an_estimate(provider, monkeypatch):
    monkeypatch.setattr("qlib_ext.data.size.MAX_CELLS", 1000)

    with pytest.raises(DataError, match=r"120 stocks .* GB .* the limit is 1,000"):
        Universe(provider, provider.days("2017-01-04", "2017-06-30"), Mandate())
