"""The ``VisibilityGraph`` handler as stock Qlib uses it."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from qlib.contrib.data import handler as stock
from qlib.contrib.model.gbdt import LGBModel
from qlib.data.dataset import DatasetH
from qlib.workflow import R
from qlib.workflow.online.update import PredUpdater
from qlib.workflow.record_temp import SignalRecord

from qlib_ext.data.provider import Provider, is_index
from qlib_ext.data.visibility import adjacency, links
from qlib_ext.errors import ConfigError
from qlib_ext.handlers import Alpha360, VisibilityGraph
from qlib_ext.handlers.visibility import COLUMNS
from qlib_ext.models import HIST, VGCNN
from qlib_ext.portfolio.quotes import Quotes

DATES = {"start_time": "2016-08-01", "end_time": "2017-01-31"}
SEGMENTS = {"train": ("2016-08", "2016-10"), "valid": ("2016-11", "2016-11"), "test": ("2017-01-02", "2017-01-13")}
TINY = {"hidden_size": 4, "n_epochs": 1, "epoch_steps": 2, "GPU": -1}
EVERY_ROW = {"min_listed_days": 0} | dict.fromkeys(["drop_indices", "drop_st", "drop_limit", "drop_suspended"], False)


def test_columns_describe_each_rows_own_window_alone_or_beside_alpha360s(awkward):
    plain = {"instruments": "some", "infer_processors": [], "learn_processors": []}
    bars = Alpha360(**plain).fetch(col_set=["feature", "label"])

    both = VisibilityGraph(**plain | EVERY_ROW, window=40, alpha360=True).fetch(col_set=["feature", "label"])
    alone = VisibilityGraph(**plain | EVERY_ROW, window=40)

    pd.testing.assert_frame_equal(both[bars.columns], bars)
    pd.testing.assert_frame_equal(alone.fetch(col_set="feature"), both["feature"][COLUMNS])
    assert alone.get_cols() == [*COLUMNS, "LABEL0"]
    week = slice("2019-06-03", "2019-06-07")
    pd.testing.assert_frame_equal(alone.fetch(week), alone.fetch().loc[week])
    assert alone.fetch(slice("2030", "2031")).empty
    traded = bars["feature"].dropna(subset="CLOSE0").query("CLOSE0 == 1")
    closes = traded[[f"CLOSE{lag}" for lag in reversed(range(40))]].to_numpy().T
    degrees = adjacency(links(closes, 40).T)[:, -1].sum(1)
    np.testing.assert_array_equal(both["feature"]["VG_CLOSE_DEGREE"][traded.index].fillna(0), degrees)


@pytest.mark.filterwarnings("ignore")
def test_processors_give_what_qlibs_own_code_gives(awkward):
    class Unknown(stock.Processor):
        def __call__(self, frame):
            return frame

    chain = [{"class": "RobustZScoreNorm", "kwargs": {"fields_group": "feature"}}, "Fillna"]
    dates = {"fit_start_time": "2019-01-01", "fit_end_time": "2019-06-30", "alpha360": True}

    ours, theirs = (VisibilityGraph(infer_processors=[*chain, *more], **dates) for more in ([], [Unknown()]))

    assert ours.lazy and not theirs.lazy
    pd.testing.assert_frame_equal(ours.fetch(data_key="learn"), theirs.fetch(data_key="learn"), check_dtype=False)


def test_new_st_limit_and_suspended_stocks_and_indices_are_left_out(market, use_provider):
    use_provider(market)
    kept, every = (VisibilityGraph(**rules).fetch(col_set="label").index for rules in ({}, EVERY_ROW))
    days, stocks = every.levels
    quotes = Quotes(Provider(market), stocks, days)
    move = quotes["close"] / quotes.previous_close - 1
    causes = [quotes.age < 60, quotes.st, abs(move) > 0.0995, np.isnan(quotes["close"]), is_index(stocks)]
    by_row = np.array([np.broadcast_to(cause, move.shape)[*every.codes] for cause in causes])

    assert by_row.any(axis=1).all()
    assert not every[by_row.any(axis=0)].isin(kept).any()
    assert every[~by_row.any(axis=0) & (abs(move)[*every.codes] < 0.09)].isin(kept).all()


def test_with_no_st_table_it_says_that_the_filter_is_off(market, tmp_path, use_provider, caplog):
    shutil.copytree(market, tmp_path / "bare", ignore=shutil.ignore_patterns("side"))
    use_provider(tmp_path / "bare")

    VisibilityGraph(**DATES)

    assert "The ST filter is off" in caplog.text


@pytest.mark.filterwarnings("ignore")
def test_a_stored_run_is_extended_by_qlibs_updater(market, use_provider):
    use_provider(market)
    scaling = {"infer_processors": ["ZScoreNorm"], "fit_start_time": "2016-08-01", "fit_end_time": "2016-10-31"}
    dataset = DatasetH(VisibilityGraph("csi300", **DATES | scaling), SEGMENTS)
    for model in (LGBModel(num_boost_round=3, num_threads=1), VGCNN(**TINY)):
        with R.start():
            model.fit(dataset)
            R.save_objects(**{"params.pkl": model, "dataset": dataset})
            recorder = R.get_recorder()
            SignalRecord(model, dataset, recorder).generate()

        PredUpdater(recorder, to_date="2017-01-31").update()

        expected = model.predict(dataset, slice("2017-01-02", "2017-01-31"))
        assert expected.nunique() > 5
        np.testing.assert_allclose(recorder.load_object("pred.pkl")["score"], expected, atol=2e-6)
    assert len(pickle.dumps(dataset)) < 10_000


def test_our_other_models_read_the_columns(market, use_provider):
    use_provider(market)
    model = HIST(**TINY, predefined=False)

    model.fit(DatasetH(VisibilityGraph("csi300", **DATES), SEGMENTS))

    assert list(model.inputs["features"]) == COLUMNS


def test_misuse_gets_a_clear_error(awkward):
    for options, message in (
        ({"window": 65}, "cannot take window=65"),
        ({"window": 1}, "cannot take window=1"),
        ({"windows": 20}, 'Did you mean "window"'),
        ({"freq": "1min"}, "needs daily local data"),
    ):
        with pytest.raises(ConfigError, match=message):
            VisibilityGraph(**options)
