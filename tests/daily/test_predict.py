"""A saved run scores later days as it did its own, by our command and by Qlib's online tools."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import qlib
from qlib.contrib.data.handler import Alpha158
from qlib.model.trainer import task_train
from qlib.workflow import R
from qlib.workflow.online.manager import OnlineManager
from qlib.workflow.online.strategy import RollingStrategy
from qlib.workflow.online.update import PredUpdater
from qlib.workflow.task.gen import RollingGen
from typer.testing import CliRunner

from qlib_ext import models
from qlib_ext.cli import app
from qlib_ext.data.provider import Provider
from qlib_ext.data.simulate import simulate
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.experiments import scramble
from qlib_ext.experiments.predict import predict
from qlib_ext.handlers.stacked import StackedLoader, windowed
from tests.daily.conftest import SHIPPED
from tests.daily.plants import linear, normaliser, own

pytestmark = pytest.mark.filterwarnings("ignore")
DAY, LAST = pd.Timestamp("2016-12-21"), pd.Timestamp("2017-01-13")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("daily") / "data"
    simulate(root, stocks=40, start="2015-06-01", end=LAST)
    return root


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def start(data, store, monkeypatch):
    """Starts Qlib on the module's store, which is slow to make."""
    monkeypatch.chdir(store)
    monkeypatch.delenv("QLIB_PROVIDER_URI")

    def init(**settings):
        manager = {"class": "ExpManager", "module_path": "qlib_ext.host.tracking", "kwargs": {}}
        qlib.init(**settings | {"provider_uri": str(data), "exp_manager": manager, "kernels": 1})

    return init


@pytest.fixture
def train(start):
    def run(config, name="run"):
        start(**config["qlib_init"])
        recorder = task_train(config["task"], "daily", name)
        recorder.save_objects(config=config)
        return recorder

    return run


def assert_same(ours, theirs):
    pd.testing.assert_series_equal(ours.sort_index(), theirs, rtol=1e-5, atol=2e-6, check_names=False)


@pytest.mark.parametrize("name", models.__all__)
def test_every_model_works_with_qlibs_online_tools_and_with_predict(name, shipped, short, start, store):
    workflow = next(each for each in SHIPPED if shipped(each)["task"]["model"]["class"] == name)
    task = short(workflow, instruments="csi300", end_time=None)["task"]
    task["dataset"]["kwargs"]["segments"]["test"] = (pd.Timestamp("2016-12-01"), DAY)
    start()
    manager = OnlineManager(RollingStrategy(name, task, RollingGen(step=20, rtype=RollingGen.ROLL_SD)), begin_time=DAY)

    manager.first_train()
    (first,) = manager.strategies[0].tool.online_models()
    known = first.load_object("pred.pkl")["score"]
    PredUpdater(first, to_date="2017-01-05", from_date="2016-12-15").update()
    manager.routine()

    (second,) = manager.strategies[0].tool.online_models()
    updated, latest = (recorder.load_object("pred.pkl")["score"] for recorder in (first, second))
    days = manager.get_signals().dropna().index.unique("datetime")
    assert list(days) == list(qlib.data.D.calendar("2016-12-01", LAST))
    assert second.id != first.id
    assert_same(updated[known.index], known)
    for recorder, day, scores in ((first, days[-7], updated), (second, None, latest)):
        assert_same(predict(store, recorder.id, day).scores, scores[day or LAST])


def stock_lightgbm(short):
    config = short("lightgbm_csi300", instruments=["SH600000", "SH600001", "SZ000001", "SZ000002"])
    config["task"]["dataset"]["kwargs"]["handler"] |= {"class": "Alpha158", "module_path": "qlib.contrib.data.handler"}
    config["task"]["model"]["kwargs"] = {"num_boost_round": 3, "min_data_in_leaf": 5}
    return config


def time_series(short):
    config = linear(["$close/Ref($close, 5)", "$open/$close"], infer_processors=[normaliser("2016-10-27")])
    config["task"]["dataset"]["class"] = "qlib.data.dataset.TSDatasetH"
    config["task"]["dataset"]["kwargs"]["step_len"] = 6
    config["task"]["model"] = short("hist_csi300")["task"]["model"]
    return config


@pytest.mark.parametrize(
    "make",
    [
        stock_lightgbm,
        time_series,
        lambda _: linear(["EMA($close, 30)/$close", "Mean($volume, 0)/$volume"]),
        lambda _: linear(["Cumulative($volume)/$volume"]),
        lambda _: linear(infer_processors=[own("Smooth")]),
    ],
    ids=["Alpha158", "TSDatasetH", "long memory", "own operator", "own processor"],
)
def test_stock_models_and_handlers_give_the_scores_of_their_run(make, short, train, store):
    scores = train(make(short)).load_object("pred.pkl")["score"][DAY]

    assert scores.nunique() > 1
    assert_same(predict(store, day=DAY).scores, scores)


def test_stacking_gives_qlibs_values_for_new_suspended_and_delisted_stocks(market, use_provider):
    use_provider(market)
    spans = Provider(market).spans("all")
    listing, last = spans["start"].max(), spans["end"].min()
    for day, odd in ((listing + pd.Timedelta(days=12), spans["start"] == listing), (last, spans["end"] == last)):
        days = Provider(market).days(day, day + pd.Timedelta(days=5))
        stocks = [spans["stock"][odd].iloc[0], "SH600000", "SZ000001"]
        loader = Alpha158(stocks, *days[[0, -1]], init_data=False).data_loader
        assert windowed(loader)

        ours, theirs = (each.load(stocks, *days[[0, -1]]) for each in (StackedLoader(loader), loader))

        pd.testing.assert_index_equal(ours.index, theirs.index, exact=False)
        np.testing.assert_allclose(ours["feature"], theirs["feature"], rtol=1e-4, atol=1e-6)


@pytest.fixture
def hist(shipped, short, train):
    config = short("hist_csi300")
    backtest = shipped("hist_csi300")["task"]["record"][2]
    backtest["kwargs"]["config"]["strategy"]["kwargs"] |= {"topk": 4, "n_drop": 1}
    recorder = train(config, "hist")
    recorder.save_objects(task=config["task"] | {"record": [backtest]})
    return recorder


def test_a_new_process_prints_only_the_picks_and_leaves_the_store_alone(hist, store, files, tmp_path):
    scores = hist.load_object("pred.pkl")["score"][DAY].sort_values(ascending=False)
    with R.start(experiment_name="daily"):
        pass  # a newer run, with no model
    shutil.copytree(store, tmp_path / "moved")
    (tmp_path / "held.csv").write_text(f"证券代码,证券数量\n{scores.index[-1][2:]},250\n", encoding="gbk")
    before = files(store, tmp_path / "moved")
    command = [Path(sys.executable).with_name("qlib-ext"), "predict", "--store", "moved", "--date", "2016/12/21"]
    command += ["--holdings", "held.csv", "--cash", "1e6"]

    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    picks, orders = pd.read_csv(io.StringIO(run.stdout)), pd.read_csv(tmp_path / "orders_2016-12-21.csv")
    assert picks[["rank", "stock"]].to_numpy().tolist() == [list(pair) for pair in enumerate(scores.index[:4], 1)]
    np.testing.assert_allclose(picks["score"], scores[:4], atol=2e-6)
    assert orders.loc[0, ["side", "stock", "shares"]].tolist() == ["sell", scores.index[-1], 250]
    assert set(orders["stock"][1:]) <= set(picks["stock"])
    assert (orders["shares"][1:] % 100 == 0).all()
    assert 0.6e6 < orders["value"][1:].sum() < 1e6
    assert f"ends on 2017-01-13, {(pd.Timestamp.now() - LAST).days:,} days ago" in run.stderr
    assert "data up to 2016-11-25, 18 trading days before the scores" in run.stderr
    assert "SIMULATED" in run.stderr
    assert len(run.stderr.splitlines()) < 8
    assert files(store, tmp_path / "moved") == before


def test_appending_a_day_changes_no_earlier_score(hist, data, store, tmp_path, monkeypatch):
    source = Provider(data)
    days = source.calendar[:-1]
    cut = lambda _, start, bars: {field: values[: len(days) - start] for field, values in bars.items()}  # noqa: E731
    scramble.copy(source, tmp_path / "yesterday", cut)
    (tmp_path / "yesterday" / "calendars" / "day.txt").write_text("\n".join(days.strftime("%Y-%m-%d")))
    monkeypatch.setenv("QLIB_PROVIDER_URI", str(tmp_path / "yesterday"))

    then, now = predict(store), predict(store, provider=data)

    assert (then.day, now.day) == (days[-1], LAST)
    pd.testing.assert_series_equal(predict(store, day=then.day, provider=data).scores, then.scores, check_exact=True)
    assert "has SEEN this day" in predict(store, day=pd.Timestamp("2016-11-25")).ages(LAST)[-1]


def test_own_code_beside_the_workflow_is_found_again(train, store, monkeypatch):
    (store / "code").mkdir()
    source = "from qlib.contrib.model.linear import LinearModel\nclass Mine(LinearModel): pass\n"
    (store / "code" / "my_model.py").write_text(source)
    config = linear() | {"sys": {"rel_path": "code"}}
    config["task"]["model"] = {"class": "Mine", "module_path": "my_model"}
    monkeypatch.setattr(sys, "argv", ["qrun", "workflow.yaml"])
    monkeypatch.setattr(sys, "path", [*sys.path, str(store / "code")])
    scores = train(config).load_object("pred.pkl")["score"][DAY]
    sys.path.pop()
    del sys.modules["my_model"]

    assert_same(predict(store, day=DAY).scores, scores)


def test_misuse_gets_one_clear_error(train, data, store, tmp_path):
    recorder = train(linear(), "linear")
    with R.start(experiment_name="daily", recorder_name="empty"):
        pass
    shutil.copytree(data, tmp_path / "stale", ignore=shutil.ignore_patterns("side"))
    members = tmp_path / "stale" / "instruments" / "csi300.txt"
    members.write_text(members.read_text().replace("2017-01-13", "2017-01-12"))
    shutil.copytree(tmp_path / "stale", tmp_path / "real", ignore=shutil.ignore_patterns("SIMULATED", "features"))

    for arguments, cause in (
        (["--date", "2016-12-24"], "not among the trading days .* The last before it is 2016-12-23"),
        (["--date", "soon"], "is not a date"),
        (["empty"], "has no params.pkl"),
        (["zzz"], f"Its newest runs:.*{recorder.id[:8]}"),
        (["--store", str(tmp_path)], "No runs in"),
        (["--holdings", "held.csv"], "Orders need --cash"),
        (["--holdings", "held.csv", "--cash", "1"], "held.csv: is not a file"),
        (["--holdings", "held.csv", "--cash", "1", "--orders", "held.csv"], "would overwrite your holdings"),
        (["--cash", "inf"], "cash is inf"),
        (["--provider", str(tmp_path / "stale")], "no score for 2017-01-13. Check .* instruments files"),
        (["--provider", str(tmp_path / "real")], "learnt a simulated market"),
    ):
        result = CliRunner().invoke(app, ["predict", *arguments])
        with pytest.raises((ConfigError, DataError), match=f"(?s){cause}"):
            raise result.exception
        assert not result.stdout
    assert not [name for name in os.listdir(store) if name.startswith("orders")]
