"""VG-CNN on the simulated market, and on each kind of dataset."""

import numpy as np
import pandas as pd
import pytest
from qlib.contrib.data import handler as stock
from qlib.data.dataset import DatasetH, TSDatasetH
from qlib.data.dataset.handler import DataHandlerLP
from qlib.workflow import R
from qlib.workflow.record_temp import SignalRecord

from qlib_ext.analysis.ic import rank_ic
from qlib_ext.data.simulate import Strengths, simulate
from qlib_ext.data.visibility import adjacency, links
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.handlers import Alpha360, VisibilityGraph
from qlib_ext.models import VGCNN
from qlib_ext.records import ReportRecord

TINY = {"hidden_size": 8, "n_epochs": 1, "epoch_steps": 5, "groups": 2, "GPU": -1}
FEW = ["SH600000", "SH600001", "SH600002", "SZ000001", "SZ000002"]


def fit(data, **options):
    model = VGCNN(**TINY | options)
    model.fit(data)
    return model


def test_the_planted_chart_shape_is_learned(tmp_path, use_provider):
    only_shape = Strengths(concept=0, hidden=0, shape=0.2, preference=0, reversal=0)
    truth = simulate(tmp_path / "bowls", stocks=100, start="2014-01-01", end="2016-06-30", strengths=only_shape)
    use_provider(tmp_path / "bowls")
    handler = VisibilityGraph(learn_processors=[], label=["Ref($close, -11)/Ref($close, -1) - 1"])
    data = DatasetH(handler, {"train": ("2014", "2015"), "test": ("2016", "2016")})

    scores = fit(data, hidden_size=16, groups=8, epoch_steps=200).predict(data).unstack()

    planted = truth.oracle.reindex_like(scores).to_numpy()
    labels = data.prepare("test", col_set="label").iloc[:, 0].unstack().reindex_like(scores).to_numpy()
    assert np.nanmean(rank_ic(scores.to_numpy(), planted)) > 0.25
    assert np.nanmean(rank_ic(scores.to_numpy(), labels)) > 0.08


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("window", [20, 60])
def test_qlibs_alpha360_gives_the_same_graphs_from_its_raw_values(window, dataset, caplog):
    ours = dataset(VisibilityGraph, instruments=FEW, window=window)
    theirs = dataset(stock.Alpha360, instruments=FEW, infer_processors=["ZScoreNorm", "Fillna"])
    model = fit(theirs, window=window)

    scores = model.predict(ours)

    assert "the handler's ZScoreNorm, Fillna do not reach them" in caplog.text
    assert scores.between(0, 1).all() and scores.nunique() > 100
    sequences = TSDatasetH(3, handler=theirs.handler, segments=theirs.segments)
    for other in (theirs, sequences, dataset(Alpha360, instruments=FEW)):
        np.testing.assert_allclose(model.predict(other)[scores.index], scores, atol=2e-6)


@pytest.mark.filterwarnings("ignore")
def test_datasets_without_raw_bars_and_conflicting_options_get_a_clear_error(dataset):
    few = {"instruments": FEW[:2]}
    other_columns = DataHandlerLP.from_df(dataset(VisibilityGraph, **few).handler.fetch(col_set=["feature", "label"]))
    for data, options, error, message in (
        (dataset(stock.Alpha360, drop_raw=True, **few), {}, ConfigError, "need the raw values.*drop_raw: false"),
        (dataset(stock.Alpha360, **few), {"window": 64}, ConfigError, "Alpha360's columns hold 60 days"),
        (DatasetH(other_columns, dataset().segments), {}, DataError, "has no CLOSE19"),
        (dataset(VisibilityGraph, window=60), {"window": 20}, ConfigError, "window is 20, but the handler's is 60"),
        (None, {"window": 65}, ConfigError, "cannot take window=65"),
        (None, {"history": "shared"}, ConfigError, 'Leave out "history: shared"'),
        (None, {"d_feat": 5}, ConfigError, "has 6 series"),
    ):
        with pytest.raises(error, match=message):
            fit(data, **options)
    with pytest.raises(ConfigError, match="not those of the fit"):
        fit(dataset(VisibilityGraph)).predict(dataset(VisibilityGraph, window=21))


def test_the_sources_recipe_is_reachable_and_a_score_ignores_the_other_rows(dataset):
    source = {"lr": 1e-5, "groups": 512, "group_size": 1, "weight_decay": 0, "clip_norm": None, "ema_decay": 0}
    model = fit(dataset(VisibilityGraph), **source, ordered=False, lag_knots=None, epoch_steps=2)

    few = model.predict(dataset(VisibilityGraph, instruments=FEW))

    np.testing.assert_allclose(model.predict(dataset(VisibilityGraph, instruments="all"))[few.index], few, atol=2e-6)


@pytest.mark.filterwarnings("ignore")
def test_the_report_draws_the_best_stocks_graph_and_the_links_that_drive_the_score(dataset):
    data = dataset(VisibilityGraph)
    model = fit(data, n_seeds=2, horizons=[5])

    tables = model.explain(data)
    with R.start():
        recorder = R.get_recorder()
        SignalRecord(model, data, recorder).generate()
        ReportRecord(recorder, model, data).generate()

    bars, closes = tables["bars"], tables["links"].loc["close"]
    assert (bars.index[-1], bars["stock"].iloc[0]) == model.predict(data).loc["2017-02-28":].idxmax()
    age, lag = (closes.index.get_level_values(level) for level in ("age", "lag"))
    matrix = adjacency(links(bars[["close"]].to_numpy(), 20)[:, 0])
    np.testing.assert_array_equal(closes["best"], matrix[19 - age, 19 - age - lag])
    assert len(closes) == 20 * 19 / 2
    drawn = {"report/visibility_graph.png", "report/link_effects.png", "report/links.csv"}
    assert drawn <= set(recorder.list_artifacts("report"))
    shares = pd.read_csv(recorder.download_artifact("report/series_shares.csv"))
    assert shares["share"].sum() == pytest.approx(1, abs=1e-4)
