"""HIST-HyperGCN and FactorGCL on Qlib's datasets."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qlib.contrib.data.handler import Alpha360 as StockAlpha360
from ruamel.yaml import YAML

from qlib_ext.data import features
from qlib_ext.data.panel import Panel
from qlib_ext.errors import ConfigError
from qlib_ext.models import FactorGCL, HISTHyperGCN
from qlib_ext.report.prototypes import prototypes_table

TINY = {"hidden_size": 8, "num_layers": 1, "prototypes": 5, "n_epochs": 1, "epoch_steps": 3, "GPU": -1}


def fit(data, kind=FactorGCL, **options):
    model = kind(**TINY | options)
    model.fit(data)
    return model


def test_the_future_encoders_features_read_only_their_bar_and_the_close_before():
    random = np.random.default_rng(0)
    bars = np.exp(random.normal(0, 0.04, (5, 250, 30))).astype(np.float32)
    other = bars.copy()
    other[:, :-2], other[[0, 1, 2, 4], -2] = other[:, :-2, ::-1].copy(), 1.5

    def last_day(values):
        fields, everyone = dict(zip(features.FIELDS, values, strict=True)), np.ones((250, 30), bool)
        panel = Panel(pd.bdate_range("2020", periods=250), pd.RangeIndex(30), fields, everyone)
        return features.daily_features(panel, everyone, np.empty((250, 30, 0), np.float32), np.arange(30))[-1]

    unchanged = (last_day(bars) == last_day(other)).all(axis=0)

    assert set(np.array(features.NAMES)[unchanged]) == set(features.ONE_DAY)


def test_the_contrast_changes_the_fit_and_needs_days_after_the_first(dataset):
    data = dataset()

    plain, contrasted = (fit(data, gamma=gamma).predict(data) for gamma in (0, 1))

    assert not np.allclose(plain, contrasted, atol=1e-4)
    with pytest.raises(ConfigError, match="future_days is 60, but no day of the train segment"):
        fit(data, future_days=60)
    with pytest.raises(ConfigError, match='HISTHyperGCN has no option "gamma"'):
        HISTHyperGCN(gamma=1)


def test_the_sources_recipe_runs_as_the_manual_spells_it(dataset):
    page = (Path(__file__).parents[2] / "docs" / "factorgcl.md").read_text("utf-8")
    recipe = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])["kwargs"]
    data, model = dataset(), FactorGCL(**recipe | {"n_epochs": 2, "epoch_steps": 2, "GPU": -1})

    model.fit(data)

    assert np.isfinite(model.predict(data, slice("2016-12-01", "2016-12-09"))).all()
    assert max(model.curves[0]["train_loss"]) > 2  # the squared error alone is near 1


@pytest.mark.parametrize("kind", [HISTHyperGCN, FactorGCL])
def test_a_group_of_one_stock_is_refused(kind):
    with pytest.raises(ConfigError, match="group_size is 1"):
        kind(history="window", groups=1, group_size=1)


def test_it_takes_qlibs_own_alpha360(dataset):
    data = dataset(StockAlpha360, instruments=["SH600000", "SH600001", "SZ000001", "SZ000002"])

    scores = fit(data).predict(data)

    pd.testing.assert_index_equal(scores.index, data.prepare("test").index)
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("kind", [HISTHyperGCN, FactorGCL])
def test_explain_splits_the_score_and_gives_the_last_days_exposures(dataset, kind):
    data = dataset()
    model = fit(data, kind, horizons=[5], head_weights=[3, 1], n_seeds=2)

    tables, scores = model.explain(data), model.predict(data)

    assert list(tables["modules"]) == ["prior", "hidden", "alpha"]
    assert (scores - tables["modules"].sum(axis=1)).std() < 1e-6
    exposures, last_day = tables["exposures"], set(scores["2017-02-28"].index)
    assert set(exposures.index) <= last_day
    assert exposures.shape == (pytest.approx(len(last_day), rel=0.1), 5)
    assert exposures.stack().between(0, 1).all()


def test_the_report_names_each_prototypes_most_exposed_stocks_and_industries():
    stocks = pd.Index([f"SH60000{number}" for number in range(7)])
    exposures = pd.DataFrame({"P1": [0.5] * 6 + [0.6], "P2": [0.1, 0.2, 0.3, 0.7, 0.8, 0.9, 1.0]}, stocks)
    industries = pd.Series(["Banks"] * 3 + ["Steel"] * 3 + ["Alone"], stocks)

    table = prototypes_table(exposures, industries)

    assert list(table.frame.index) == ["P2", "P1"]
    assert table.frame.loc["P2", "stocks"].startswith("SH600006 (1.00), SH600005 (0.90)")
    assert table.frame.loc["P2", "industries"] == "Steel (0.80), Banks (0.20)"
    assert "industries" not in prototypes_table(exposures, industries[:0]).columns
    assert (
        prototypes_table(exposures.rename(str.lower), industries).frame["industries"].equals(table.frame["industries"])
    )
