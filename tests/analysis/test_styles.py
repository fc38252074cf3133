import shutil

import numpy as np
import pandas as pd
import pytest

from qlib_ext.analysis.styles import Styles, neutralise, standardise
from qlib_ext.data.caps import market_caps
from qlib_ext.data.provider import Provider


def styles_of(provider, close, start, end):
    days = provider.days(start, end)
    return Styles(provider, close.columns, days).on(slice(0, len(days)), close.loc[days].notna().to_numpy())


def test_each_style_is_its_definition(provider, close):
    day = provider.days("2017-06-01")[:1]
    found = {name: values[0] for name, values in styles_of(provider, close, day[0], day[0]).items()}

    past = close.loc[: day[0]].astype(float)
    amount = past * provider.read(close.columns, ["volume"], past.index)["volume"]
    index = pd.Series(provider.read(["SH000300"], ["close"], past.index)["close"][:, 0], past.index, float)
    returns, market, price = (past / past.shift() - 1).clip(-0.2, 0.2), index.pct_change(), past.ffill()
    caps, floating = (market_caps(provider, close.columns, day, name)[0] for name in ("total_shares", "float_shares"))

    def fit(stock, days):
        pairs = pd.concat([market, returns[stock]], axis=1).tail(days).dropna().to_numpy().T
        line = np.polyfit(*pairs, 1)
        return line[0], (pairs[1] - np.polyval(line, pairs[0])).std()

    old = (past.tail(241).notna().mean() > 0.8) & past.iloc[-1].notna() & past.tail(20).notna().mean().gt(0.5)
    expected = {
        "size": np.log(caps),
        "float_size": np.log(floating),
        "liquidity": np.log(amount.tail(20).mean() / floating),
        "traded_value": np.log(amount.tail(20).mean()),
        "volume_ratio": np.log(amount.tail(20).mean() / amount.tail(120).mean()),
        "beta": [fit(stock, 240)[0] if old[stock] else np.nan for stock in past],
        "residual_volatility": [fit(stock, 60)[1] if old[stock] else np.nan for stock in past],
        "momentum": np.log(price.iloc[-21] / price.iloc[-241]),
        "reversal": np.log(price.iloc[-1] / price.iloc[-21]),
        "reversal_3m": np.log(price.iloc[-1] / price.iloc[-61]),
        "reversal_6m": np.log(price.iloc[-1] / price.iloc[-121]),
        "distance_from_high": 1 - price.iloc[-1] / price.tail(240).max(),
    }
    assert old.sum() > 50
    for name, values in expected.items():
        np.testing.assert_allclose(found[name][old], np.asarray(values)[old], atol=1e-4, err_msg=name)

    sized = np.isfinite(found["size"])
    size = standardise(found["size"][None])[0][sized]
    rest = size**3 - np.polyval(np.polyfit(size, size**3, 1), size)
    np.testing.assert_allclose(found["nonlinear_size"][sized], rest, atol=1e-3)


def test_styles_read_no_later_day_and_ignore_where_the_period_starts(provider, close, tmp_path):
    changed = Provider(shutil.copytree(provider.root, tmp_path / "data"))
    known = len(provider.days(end="2017-05-31"))
    for path in [*changed.root.glob("features/*/close.day.bin"), *changed.root.glob("features/*/volume.day.bin")]:
        values = np.fromfile(path, "<f4")
        values[1 + max(known - int(values[0]), 0) :] *= np.random.default_rng(0).uniform(1.1, 2)
        values.tofile(path)

    before = styles_of(provider, close, "2017-05-01", "2017-06-30")
    after = styles_of(changed, close, "2017-01-01", "2017-06-30")

    may = len(provider.days("2017-05-01", "2017-05-31"))
    for name, values in before.items():
        np.testing.assert_allclose(after[name][-len(values) :][:may], values[:may], atol=1e-5, err_msg=name)
    assert not np.allclose(after["reversal"][-10], before["reversal"][-10], equal_nan=True)


@pytest.mark.parametrize("with_industries", [False, True])
def test_neutral_scores_are_least_squares_residuals(with_industries):
    rng = np.random.default_rng(0)
    exposures = list(rng.normal(size=(3, 4, 60)))
    exposures += [exposures[0], np.zeros((4, 60))]
    industries = rng.integers(-1, 5, (4, 60)) * with_industries
    scores = np.where(rng.random((4, 60)) < 0.2, np.nan, exposures[0] + industries + rng.normal(size=(4, 60)))

    residuals = neutralise(scores, exposures, industries if with_industries else None)

    for day, known in enumerate(np.isfinite(scores)):
        x = np.column_stack([*(exposure[day] for exposure in exposures), pd.get_dummies(industries[day])])[known]
        expected = scores[day, known] - x @ np.linalg.lstsq(x, scores[day, known], rcond=None)[0]
        np.testing.assert_allclose(residuals[day, known], expected, atol=1e-8)
        assert np.isnan(residuals[day, ~known]).all()


def test_nothing_is_left_of_a_score_that_is_a_style():
    style = np.random.default_rng(0).normal(size=(3, 40))

    assert np.isnan(neutralise(2 * style + 1, [style])).all()
