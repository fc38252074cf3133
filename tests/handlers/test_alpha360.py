"""Our Alpha360 against Qlib's."""

import copy
import datetime
import pickle
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
from qlib.contrib.data.handler import Alpha360 as StockAlpha360
from qlib.contrib.model.gbdt import LGBModel
from qlib.data import D
from qlib.data.dataset import DatasetH, TSDatasetH
from qlib.data.dataset.handler import DataHandlerLP
from qlib.data.dataset.loader import QlibDataLoader
from qlib.workflow import R
from qlib.workflow.record_temp import SignalRecord

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.handlers import Alpha360, ConceptAlpha360
from qlib_ext.host.expressions import evaluate, reach
from qlib_ext.host.provider import current_provider

pytestmark = [pytest.mark.usefixtures("awkward"), pytest.mark.filterwarnings("ignore")]

DATES = {
    "instruments": "some",
    "start_time": datetime.date(2019, 2, 1),
    "end_time": "2019-09-30",
    "fit_start_time": datetime.date(2019, 2, 1),
    "fit_end_time": "2019-06-28",
}
SEGMENTS = {
    "train": ("2019-02-01", "2019-06-28"),
    "valid": ("2019-07", "2019-07"),
    "test": ("2019-08-01", "2019-09-30"),
}
# Qlib's daily processors are slow. These days hold the zero close, whose ratios are infinite.
FEW_DAYS = {"start_time": "2019-07-18", "end_time": "2019-07-22", "fit_end_time": "2019-07-19"}
KEYS = ("raw", "infer", "learn")


def step(name, group=None, **kwargs):
    return {"class": name, "kwargs": kwargs | ({"fields_group": group} if group else {})}


BENCHMARK = {
    "infer_processors": [step("RobustZScoreNorm", "feature"), step("Fillna", "feature")],
    "learn_processors": [step("DropnaLabel"), step("CSRankNorm", "label")],
}
LOADED = {}


def stock(**kwargs):
    """Qlib's handler. Its 360 expressions are evaluated once for each set of rows and labels."""
    load = QlibDataLoader.load

    def load_once(loader, *rows):
        key = repr((rows, loader.fields["label"], loader.filter_pipe))
        if key not in LOADED:
            LOADED[key] = load(loader, *rows)
        return LOADED[key].copy()

    with mock.patch.object(QlibDataLoader, "load", load_once), joblib.parallel_config("sequential"):
        return StockAlpha360(**copy.deepcopy(DATES | kwargs))


def assert_equal(ours, theirs, exact=False):
    pd.testing.assert_index_equal(ours.index, theirs.index, exact=False if theirs.empty else "equiv")  # for pandas 2
    pd.testing.assert_index_equal(ours.columns, theirs.columns)
    assert list(ours.dtypes) == list(theirs.dtypes)
    np.testing.assert_allclose(ours, theirs, rtol=0 if exact else 1e-4, atol=0 if exact else 1e-4)


def assert_same_data(ours, theirs, exact=False):
    for key in KEYS:
        assert_equal(*(handler.fetch(col_set="__raw", data_key=key) for handler in (ours, theirs)), exact)


def test_the_benchmarks_frames_are_equal_bit_for_bit():
    assert_same_data(Alpha360(**DATES, **BENCHMARK), stock(**BENCHMARK), exact=True)


@pytest.mark.parametrize(
    "processors",
    [
        FEW_DAYS,  # Qlib's default processors
        {"infer_processors": [step("MinMaxNorm", "feature"), step("Fillna", fill_value=-1)]},
        {"infer_processors": [step("RobustZScoreNorm", clip_outlier=False), step("CSZFillna", "label")]},
        FEW_DAYS | {"infer_processors": [step("RobustZScoreNorm", "feature"), step("CSZScoreNorm", "feature")]},
        {"infer_processors": [step("CSRankNorm", "feature")], "shared_processors": [step("Fillna", "feature")]},
        {
            "infer_processors": [step("Fillna")],
            "learn_processors": [step("DropnaLabel"), step("ZScoreNorm", "feature")],
            "process_type": "independent",
        },
    ],
)
def test_common_processors_run_as_array_code_with_qlibs_values(processors):
    ours = Alpha360(**DATES | processors)

    assert ours.lazy
    assert np.isinf(ours.fetch(data_key="raw").to_numpy()).any()
    assert_same_data(ours, stock(**processors))
    assert "_data" not in vars(ours)


@pytest.mark.parametrize(
    "processor", [step("DropCol", col_list=["VWAP0"]), step("CSZScoreNorm", "label", method="robust")]
)
def test_any_other_processor_runs_through_qlib(processor):
    kwargs = {"infer_processors": [step("RobustZScoreNorm", "feature"), processor]}
    ours = Alpha360(**DATES, **kwargs)

    assert not ours.lazy
    assert_same_data(ours, stock(**kwargs), exact=True)
    assert_same_data(pickle.loads(pickle.dumps(ours)), ours, exact=True)


@pytest.mark.parametrize(
    "rows",
    [
        {"instruments": ["SH600002", "SH600001"], "start_time": None, "end_time": None},
        {"instruments": {"SZ000001": [(pd.Timestamp("2019-05-06"), pd.Timestamp("2019-08-01"))]}},
        {
            "filter_pipe": [
                {"filter_type": "NameDFilter", "name_rule_re": "SZ", "filter_start_time": None, "filter_end_time": None}
            ],
            "label": (["Std(Ref($close, -3), 3)", "Ref($open, -1)/$close"], ["RISK", "GAP"]),
        },
    ],
)
def test_other_ways_to_name_rows_and_labels(rows):
    assert_same_data(Alpha360(**DATES | BENCHMARK | rows), stock(**BENCHMARK | rows), exact=True)


@pytest.mark.parametrize(
    "request_",
    [
        {"selector": slice("2019-05", "2019-06"), "col_set": "feature"},
        {"selector": (datetime.date(2019, 8, 3), None), "col_set": ["label"], "data_key": "learn"},
        {"selector": slice("2021-01-01", "2021-02-01"), "col_set": ["feature", "label"]},
        {"selector": "2019-07-01", "squeeze": True},
        {"selector": "SZ000001", "level": "instrument"},
        {"selector": slice("2019-08-01", None), "col_set": "label", "proc_func": lambda frame: frame.dropna()},
    ],
)
def test_fetch_answers_as_qlibs_does(request_):
    ours, theirs = Alpha360(**DATES, **BENCHMARK), stock(**BENCHMARK)

    assert_equal(ours.fetch(**request_), theirs.fetch(**request_), exact=True)
    assert ours.get_cols(request_.get("col_set", "__all")) == theirs.get_cols(request_.get("col_set", "__all"))


@pytest.mark.parametrize("kind", [Alpha360, ConceptAlpha360])
def test_stock_models_and_records_get_the_same_results(kind):
    def run(handler):
        dataset, model = DatasetH(handler, SEGMENTS), LGBModel(num_boost_round=3, min_data_in_leaf=5, num_threads=1)
        with R.start():
            model.fit(dataset)
            SignalRecord(model, dataset, R.get_recorder()).generate()
            return R.load_object("pred.pkl"), R.load_object("label.pkl")

    for ours, theirs in zip(run(kind(**DATES, **BENCHMARK)), run(stock(**BENCHMARK)), strict=True):
        assert_equal(ours, theirs, exact=True)


@pytest.mark.parametrize("kind", [Alpha360, ConceptAlpha360])
def test_time_series_datasets_and_casts(kind):
    ours, theirs = kind(**DATES, **BENCHMARK), stock(**BENCHMARK)

    first, second = (TSDatasetH(3, handler=h, segments=SEGMENTS).prepare("test") for h in (ours, theirs))

    np.testing.assert_array_equal(first[list(range(len(first)))], second[list(range(len(second)))])
    assert_same_data(DataHandlerLP.cast(ours), theirs, exact=True)


@pytest.mark.parametrize("kind", [Alpha360, ConceptAlpha360])
def test_a_pickle_holds_the_statistics_but_no_data(kind):
    stored = pickle.dumps(kind(**DATES, **BENCHMARK))
    reloaded, expected = pickle.loads(stored), stock(**BENCHMARK)
    assert len(stored) < 60_000
    assert_same_data(reloaded, expected, exact=True)

    reloaded.config(start_time="2019-09-02")
    reloaded.setup_data(init_type="load_state")

    assert_equal(reloaded.fetch(), expected.fetch(slice("2019-09-02", None)), exact=True)


def test_users_features_become_windows_of_columns():
    handler = ConceptAlpha360(**DATES, infer_processors=[], features={"TREND": "$close/Mean($close, 5)"})
    expressions, names = handler.data_loader.fields["feature"]

    ours = handler.fetch(col_set="feature").iloc[:, 360:]

    assert (names[360], names[-1]) == ("TREND_59", "TREND_0")
    theirs = QlibDataLoader((expressions[360:], names[360:])).load("some", DATES["start_time"], DATES["end_time"])
    assert_equal(ours, theirs)


@pytest.mark.parametrize(
    "expression",
    ["Ref(Ref($close, -2), 3) * 2", "1 - $vwap/$close", "Mean($close > Ref($close, 1), 5)", "Corr($close, $volume, 9)"],
)
def test_expressions_equal_qlibs(expression):
    provider, stocks = current_provider(), pd.Index(["SH600001", "SH600002", "SZ000001"])
    days = provider.days("2019-03-01")

    (ours,) = evaluate([expression], provider, stocks, days)

    theirs = D.features(stocks, [expression], days[0], days[-1])[expression].unstack(0).reindex(days, columns=stocks)
    np.testing.assert_array_equal(ours, theirs)


def test_reach_counts_days_back_and_ahead():
    assert reach("Ref($close, -21)/Mean($close, 5)") == (4, 21)


@pytest.mark.parametrize(
    ("kwargs", "error", "message"),
    [
        ({"instrument": "all"}, ConfigError, 'no option "instrument". Did you mean "instruments"'),
        ({"instruments": "csi301"}, ConfigError, 'Unknown market "csi301".* has: all, some'),
        ({"train_instruments": "everything"}, ConfigError, 'Unknown market "everything"'),
        ({"instruments": ["SZ000003"]}, DataError, "No stock of .* has data"),
        ({"start_time": "2030-01-01", "end_time": None}, DataError, "No trading day"),
        ({"fit_start_time": None}, ConfigError, "fit_start_time"),
        ({"fit_start_time": "2010", "fit_end_time": "2011"}, ConfigError, "no rows to fit on"),
        ({"label": ["Reff($close, -1)"]}, ConfigError, "cannot read the expression"),
        ({"features": ["Ref($close, -1)/$close"]}, ConfigError, "reads 1 days ahead"),
        ({"features": ["Mean(Delta($close, -2), 5)"]}, ConfigError, "reads 2 days ahead"),
        ({"features": ["$turnovr"]}, DataError, "has no value"),
        ({"concepts": "industries"}, ConfigError, "cannot take concepts='industries'"),
        ({"infer_processors": ["DropnaLabel"]}, ConfigError, "belongs in learn_processors"),
    ],
)
def test_bad_arguments_get_one_clear_error(kwargs, error, message):
    with pytest.raises(error, match=message):
        ConceptAlpha360(**DATES | kwargs)
