import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from qlib.contrib.data.handler import Alpha360 as StockAlpha360
from qlib.data.dataset import DatasetH

from qlib_ext.data.embedding import Holdings
from qlib_ext.data.embedding_chain import Chain
from qlib_ext.data.provider import Provider
from qlib_ext.data.side import SideStore
from qlib_ext.data.simulate import Strengths, simulate
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.handlers import Alpha360, FundEmbeddings
from qlib_ext.models import HIST, FactorGCL, IntrinsicEmbedding
from qlib_ext.report.embedding import embedding_blocks
from qlib_ext.report.explanation import summarise
from qlib_ext.report.findings import Findings
from qlib_ext.report.run import Run

TINY = {"hidden_size": 8, "n_epochs": 1, "groups": 1, "GPU": -1}
STOCKS = ["SH600000", "SH600001", "SZ000001", "SZ000002"]
COLUMNS = [{"class": "FundEmbeddings", "module_path": "qlib_ext.handlers", "kwargs": {"dimensions": 4}}]


@pytest.fixture
def filings(market):
    return SideStore(market).timeline("holdings").rows.drop(columns="until").query("known >= '2016'")


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty side store instead of the market's own."""
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", str(tmp_path / "side"))
    return SideStore()


def test_state_and_trend_beat_the_stock_lstm_where_preferences_rotate(tmp_path, use_provider):
    simulate(tmp_path / "data", 120, "2015-01-01", "2016-12-31", strengths=Strengths(0, 0, 0, 0.2, 0))
    use_provider(tmp_path / "data")
    handler = Alpha360("all", "2015-05-01", "2016-12-31", infer_processors=[], learn_processors=[])
    data, ic = DatasetH(handler, {"train": ("2015-05", "2016-04"), "test": ("2016-05", "2016-12")}), {}
    labels = data.prepare("test", col_set="label").iloc[:, 0].unstack().rank(axis=1)

    for variant in ("lstm", "state", "trend"):
        model = IntrinsicEmbedding(**TINY | {"n_epochs": 5, "lr": 0.02, "warmup": 4, "dimensions": 4}, variant=variant)
        model.fit(data)
        ic[variant] = model.predict(data).unstack().rank(axis=1).corrwith(labels, axis=1).mean()

    assert min(ic["state"], ic["trend"]) > max(ic["lstm"], 0) + 0.05, ic


def test_a_filing_counts_from_its_announcement_and_older_ones_leave_the_model_alone(dataset, market, filings, store):
    store.write("holdings", filings.query("'2016-04' < known < '2017'"))
    model, data = IntrinsicEmbedding(**TINY, variant="static"), dataset()
    model.fit(data)
    before, model = model.predict(data), pickle.loads(pickle.dumps(model))

    store.write("holdings", filings.query("'2017-01' < known < '2017-02'").assign(known=pd.Timestamp("2017-01-18")))
    newer = model.predict(data)
    store.write("holdings", filings.query("known < '2016-04'"))

    pd.testing.assert_series_equal(newer[:"2017-01-17"], before[:"2017-01-17"])
    assert (newer - before)["2017-01-18"].abs().max() > 1e-3
    pd.testing.assert_series_equal(model.predict(data), newer)


def test_a_warm_start_takes_over_the_axes_and_a_failed_fit_keeps_them(dataset, filings, store):
    store.write("holdings", filings.query("known > '2016-07'"))
    first, second = IntrinsicEmbedding(**TINY), IntrinsicEmbedding(**TINY)
    first.fit(dataset())
    store.write("holdings", filings)

    second.fit(dataset(), start_from=first)
    with pytest.raises(DataError, match="No fund holdings were public"):
        first.fit(dataset(long=True, segments={"train": ("2015-06-01", "2015-12-31")}))
    with pytest.raises(ConfigError, match="same network options"):
        IntrinsicEmbedding(**TINY, dimensions=4).fit(dataset(), start_from=first)

    assert second.chain == first.chain
    assert len(first.chain["fits"]) == 2


def test_missing_holdings_are_named_and_unheld_stocks_are_scored(dataset, filings, store):
    data = dataset(instruments="all")
    IntrinsicEmbedding(**TINY, variant="lstm").fit(data)
    with pytest.raises(DataError, match=r"has none. Run .qlib-ext data import holdings"):
        IntrinsicEmbedding(**TINY).fit(data)
    store.write("holdings", filings.query("known > '2016-11'"))
    with pytest.raises(DataError, match=r"public by 2016-10-31: .* from 2017-01-31. Run .qlib-ext data import"):
        IntrinsicEmbedding(**TINY).fit(data)
    store.write("holdings", filings.query("known > '2016-10' and stock < 'SZ'"), replace=True)
    model = IntrinsicEmbedding(**TINY)

    model.fit(data)

    scores, alone = model.predict(data), model.predict(dataset(instruments=["SZ000001"]))
    assert np.isfinite(scores).all()
    pd.testing.assert_series_equal(alone, scores.loc[alone.index], atol=1e-5)
    assert model.explain(data)["embeddings"].index.str.startswith("SH").all()
    with pytest.raises(DataError, match=r"No stock in the train segment .* import holdings"):
        model.fit(dataset(instruments=STOCKS[2:]))
    store.write("holdings", filings)
    with pytest.raises(DataError, match=r"No stock in the requested segment .* refit"):
        model.predict(data, slice("2016-09-01", "2016-09-30"))


def test_stock_alpha360_gives_the_scores_of_our_windows(dataset):
    options = TINY | {"history": "window", "epoch_steps": 2, "valid_every": 10}
    ours, theirs = (dataset(kind, instruments=STOCKS) for kind in (Alpha360, StockAlpha360))
    model = IntrinsicEmbedding(**options)

    model.fit(theirs)

    pd.testing.assert_series_equal(model.predict(theirs), model.predict(ours), atol=1e-5)


@pytest.mark.parametrize("kind", [HIST, FactorGCL])
def test_clusters_of_the_embeddings_serve_as_concepts(kind, dataset):
    model, data = kind(**TINY), dataset(concepts="holdings")

    model.fit(data)

    assert model.notes["concepts"] == "derived from fund holdings"
    assert float(model.notes["concept_coverage"]) > 0.9
    one_day = model.predict(data, slice("2017-02-03", "2017-02-03"))
    pd.testing.assert_series_equal(one_day, model.predict(data).loc[one_day.index], atol=1e-5)


def test_handler_columns_are_the_days_vectors_and_outlive_an_import(dataset, filings, store):
    store.write("holdings", filings.query("known > '2016-10'"))
    data = dataset(Alpha360, infer_processors=COLUMNS)
    frame = data.handler.fetch()
    columns = frame.filter(like="FUND")
    fits = Chain().through(Holdings(store, 4), "2017-02-28").fits

    store.write("holdings", filings.query("known < '2016-04'"))
    reloaded = pickle.loads(pickle.dumps(data))
    reloaded.config(handler_kwargs={"start_time": "2017-02-28"})
    reloaded.setup_data(handler_kwargs={"init_type": "load_state"})

    assert list(frame.columns[360:]) == ["FUND0", "FUND1", "FUND2", "FUND3", "LABEL0"]
    assert not columns.loc[:"2016-10-28"].any(axis=None)
    for day, fit in (("2016-10-31", fits[0]), ("2017-01-30", fits[0]), ("2017-01-31", fits[1])):
        np.testing.assert_array_equal(columns.loc[day], fit.of(columns.loc[day].index))
    np.testing.assert_array_equal(reloaded.handler.fetch().filter(like="FUND"), columns.loc["2017-02-28"])


def test_handler_columns_need_rows():
    with pytest.raises(ConfigError, match="no rows"):
        FundEmbeddings().fit(pd.DataFrame(index=pd.MultiIndex.from_tuples([], names=["datetime", "instrument"])))


@pytest.mark.parametrize("kind", ["industry", "cluster"])
def test_the_report_maps_the_embeddings_and_the_markets_preference(kind, dataset, market, store):
    shutil.copytree(market / "side", store.folder, ignore=shutil.ignore_patterns("industry*" * (kind == "cluster")))
    model, data = IntrinsicEmbedding(**TINY), dataset()
    model.fit(data)
    run = Run("run", model.predict(data), explanation=summarise(model.explain(data)))

    blocks = {block.name: block for block in embedding_blocks(Findings.of(run, Provider(market)))}

    assert blocks["embedding_map"].title == f"The embeddings by {kind}"
    table, (image,) = blocks["embedding_groups"].frame, blocks["market_preference"].figure.axes[0].images
    assert table["stocks"].sum() == len(run.explanation["embeddings"])
    assert image.get_array().shape == (min(len(table), 14), run.predictions.index.levshape[0])
