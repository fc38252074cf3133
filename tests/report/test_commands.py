"""``ReportRecord`` and the commands on runs, with stock Qlib's own runs."""

import os
import re
import shutil
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from typer.testing import CliRunner

from qlib_ext.cli import app
from qlib_ext.errors import ConfigError, DataError

qlib = pytest.importorskip("qlib")

from qlib.model.base import Model  # noqa: E402
from qlib.model.trainer import task_train  # noqa: E402
from qlib.workflow import R  # noqa: E402

from qlib_ext.host.runs import find_run  # noqa: E402
from qlib_ext.records import ReportRecord  # noqa: E402
from qlib_ext.records.report_run import read_run  # noqa: E402

BACKTEST = {
    "strategy": {
        "class": "TopkDropoutStrategy",
        "module_path": "qlib.contrib.strategy",
        "kwargs": {"signal": "<PRED>", "topk": 7, "n_drop": 2},
    },
    "backtest": {
        "start_time": "2017-01-01",
        "end_time": "2017-02-28",
        "benchmark": "SH000905",
        "exchange_kwargs": {"limit_threshold": 0.095, "codes": "csi300"},
    },
}


class LeftBehind(SimpleNamespace):
    __module__ = "my_models"


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def saved_page(recorder):
    return Path(recorder.download_artifact("report/report.html")).read_text("utf-8")


def lightgbm_task(*records):
    loader = {"feature": ["$close/Ref($close,5)", "$high/$low"], "label": ["Ref($close,-2)/Ref($close,-1)-1"]}
    handler = {
        "instruments": "csi300",
        "start_time": "2016-06-01",
        "end_time": "2017-02-28",
        "data_loader": {"class": "QlibDataLoader", "kwargs": {"config": loader}},
        "learn_processors": ["DropnaLabel"],
    }
    segments = {
        "train": ["2016-06-01", "2016-10-31"],
        "valid": ["2016-11-01", "2016-12-25"],
        "test": ["2017-01-01", "2017-02-28"],
    }
    handler = {"class": "DataHandlerLP", "module_path": "qlib.data.dataset.handler", "kwargs": handler}
    # Qlib breaks tied scores by chance. Linear leaves avoid ties from the second tree on, and DART never stops early.
    trees = {"num_boost_round": 4, "boosting": "dart", "num_leaves": 3, "linear_tree": True, "num_threads": 1}
    return {
        "model": {"class": "qlib.contrib.model.gbdt.LGBModel", "kwargs": trees},
        "dataset": {"class": "qlib.data.dataset.DatasetH", "kwargs": {"handler": handler, "segments": segments}},
        "record": [{"class": "SignalRecord"}, *records],
    }


def record(name="run", **objects):
    with R.start(experiment_name="test", recorder_name=name):
        R.save_objects(**{f"{key}.pkl": value for key, value in objects.items()})
        return R.get_recorder()


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """The commands set variables for MLflow."""
    monkeypatch.setattr(os, "environ", os.environ.copy())


@pytest.fixture
def store(empty_store, use_provider, market, tmp_path, monkeypatch):
    shutil.copy(empty_store, tmp_path)
    use_provider(market)
    monkeypatch.setenv("QLIB_PROVIDER_URI", str(market))


def test_a_stock_lightgbm_workflow_gets_qlibs_own_figures(store, capsys):
    records = [{"class": "SigAnaRecord"}, {"class": "PortAnaRecord", "kwargs": {"config": BACKTEST}}]

    recorder = task_train(lightgbm_task(*records, {"class": "qlib_ext.records.ReportRecord"}), "test")

    metrics, page = recorder.list_metrics(), saved_page(recorder)
    summary = "SIMULATED" + capsys.readouterr().out.rpartition("SIMULATED MARKET")[2]
    assert re.search(rf"Rank IC +{metrics['Rank IC']:.4f} ", summary)
    assert len(summary.splitlines()) <= 12
    assert Path(summary.split()[-1]).read_text("utf-8") == page
    for words in ("Hold 7, swap 2", "SH000905", "LGBModel, train 2016-06-01 to 2016-10-31", 'alt="Training"'):
        assert words in page
    assert re.search(rf"after costs +{metrics['1day.excess_return_with_cost.annualized_return']:.1%} ", summary)
    assert "Warning" not in summary


def test_the_record_follows_our_records_and_keeps_the_explanation(store, scores):
    from qlib_ext.records import FactorRecord, FastPortAnaRecord

    class Explained(Model):
        def predict(self, dataset):
            return scores

        def explain(self, dataset):
            return {"modules": pd.DataFrame({"own": 0.8 * scores, "shared": 0.2 * scores})}

    with R.start(experiment_name="test"):
        recorder = R.get_recorder()
        R.save_objects(**{"pred.pkl": scores.to_frame(), "label.pkl": None})
        FactorRecord(recorder, groups=3).generate()
        FastPortAnaRecord(recorder, BACKTEST).generate()
        for step in range(30):
            R.log_metrics(step=step, train_loss=1 / (step + 1))
        assert len(read_run(recorder).curves) == 30
        ReportRecord(recorder, Explained(), dataset=object()).generate()
        R.log_metrics(afterwards=1)

    summary = command("report", "--out", "again")

    metrics = recorder.list_metrics()
    assert metrics["afterwards"] == 1
    assert Path("again/report.html").read_text("utf-8") == saved_page(recorder)
    assert pd.read_csv("again/modules.csv")["share"].tolist() == pytest.approx([0.8, 0.2])
    assert f"On the {len(scores.index.unique('datetime'))} days from 2016-10-" in saved_page(recorder)
    assert len(pd.read_csv("again/groups.csv")) == 3
    assert f"{metrics['1day.excess_return_with_cost.annualized_return']:.1%} +/-" in summary
    assert "Warning" not in summary


def test_the_record_follows_the_records_after_it(store, capsys):
    records = [
        {"class": "qlib_ext.records.ReportRecord"},
        {"class": "qlib_ext.records.FactorRecord", "kwargs": {"horizon": 5}},
        {"class": "qlib_ext.records.FastPortAnaRecord", "kwargs": {"config": BACKTEST}},
    ]

    recorder = task_train(lightgbm_task(*records), "test")

    metrics, summary = recorder.list_metrics(), capsys.readouterr().out
    assert re.search(rf"Rank IC +{metrics['factor.rank_ic']:.4f} ", summary)
    assert re.search(rf"after costs +{metrics['qlib.excess.annual_return']:.1%} ", summary)


def test_making_them_again_leaves_no_file_of_the_earlier_tables_or_report(store, scores, monkeypatch):
    """The recorder is as Qlib's Rolling gives it: finished, and with no task, model or dataset."""
    from qlib_ext.records import FactorRecord

    recorder = R.get_recorder(recorder_id=record(pred=scores).id, experiment_name="test")
    recorder.save_objects(artifact_path="report", **{"mine.pkl": 1})

    def files():
        FactorRecord(recorder).generate()
        ReportRecord(recorder, topk=8).generate()
        return {*recorder.list_artifacts("report"), *recorder.list_artifacts("factor")}

    before = files()
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", "no_side_data")
    after = files()

    assert before - after == {
        "report/industries.csv",
        "factor/ic_by_industry.parquet",
        "factor/tradable_ic_by_industry.parquet",
    }
    assert "report/mine.pkl" in after
    assert "Hold 8, swap 5" in saved_page(recorder)


def test_a_run_that_a_records_options_stopped_is_read_with_the_defaults(store, scores):
    recorder = record(pred=scores)
    records = [{"class": "FactorRecord", "kwargs": {"group": 3}}, {"class": "PortAnaRecord", "kwargs": {"config": {}}}]
    recorder.save_objects(task={"record": records})

    run = read_run(recorder)

    assert (run.settings, run.options.groups) == (None, None)


def test_runs_are_found_by_name_id_or_age(store, scores):
    first, second = record("first", pred=scores), record("twin", pred=scores)
    failed = record("twin")

    assert find_run(Path(), None).id == second.id
    assert find_run(Path("mlflow.db"), "first").id == find_run(Path(), first.id[:8]).id == first.id
    with pytest.raises(ConfigError, match=f"(?s)2 runs match.*{second.id[:8]}"):
        command("report", "twin")
    with pytest.raises(ConfigError, match=f"(?s)neither a file nor a run.*{first.id[:8]}  first"):
        command("report", "nothing")
    with pytest.raises(DataError, match=r"has no pred\.pkl"):
        command("report", failed.id)


def test_a_run_is_compared_with_a_file_on_the_runs_data(store, scores, market, monkeypatch):
    record("saved", pred=scores).set_tags(provider=str(market))
    (-scores).to_csv("reversed.csv")
    monkeypatch.delenv("QLIB_PROVIDER_URI")

    output = command("compare", "saved", "reversed.csv")

    assert "scores, with #1: #2 -1.00" in output
    assert "reversed.csv" in Path("comparison/report.html").read_text("utf-8")


def test_runs_on_other_data_are_refused(store, scores, market, tmp_path):
    record("here", pred=scores).set_tags(provider=str(market), simulated="true")
    record("moved", pred=scores).set_tags(provider=str(tmp_path / "gone"))
    shutil.copytree(market / "calendars", "real/calendars")

    for arguments, message in [
        (["report", "moved"], "no longer there"),
        (["compare", "here", "moved"], "different data"),
        (["report", "here", "--provider", "real"], "ran on a simulated market"),
    ]:
        with pytest.raises(ConfigError, match=message):
            command(*arguments)


def test_an_old_file_store_gets_a_report(scores, market, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    scores.to_frame().to_pickle("pred.pkl")
    # As qrun saves it, with the fitted model inside; here of a class that can no longer be imported.
    config = {"task": {"model": LeftBehind(scores=scores)}, "qlib_init": {"provider_uri": str(market)}}
    with monkeypatch.context() as then:
        then.setitem(sys.modules, "my_models", SimpleNamespace(LeftBehind=LeftBehind))
        pd.to_pickle(config, "config")
    with monkeypatch.context() as old_mlflow:
        old_mlflow.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
        client = MlflowClient(f"file:{tmp_path}/mlruns")
        run = client.create_run(client.create_experiment("workflow"), run_name="mlflow_recorder").info
        for name in ("pred.pkl", "config"):
            client.log_artifact(run.run_id, name)

    output = command("report")

    assert f"workflow, run {run.run_id[:8]}" in output
    assert (tmp_path / "mlruns" / run.experiment_id / run.run_id / "artifacts/report/net_value.png").is_file()
    assert not Path("mlflow.db").exists()


def test_a_file_gets_a_report_by_the_settings_named(scores, market):
    scores.to_pickle("pred.pkl")
    choices = ["--horizon", 5, "--topk", 8, "--n-drop", 2]

    output = command("report", "pred.pkl", "--provider", market, "--benchmark", "sh000905", *choices)

    assert "beat SH000905" in output
    page = Path("pred_report/report.html").read_text("utf-8")
    assert "5-day return from the next close" in page
    assert "Hold 8, swap 2" in page


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda scores: scores[:0], [], "no predictions|empty"),
        (lambda scores: scores.rename(lambda day: day + pd.DateOffset(years=9), level=0), [], "not in the calendar"),
        (lambda scores: scores, ["--benchmark", "SH000016"], "benchmark SH000016 has no data"),
    ],
)
def test_bad_predictions_give_a_clear_error_and_no_files(scores, market, spoil, options, message):
    spoil(scores).to_pickle("pred.pkl")

    with pytest.raises(DataError, match=message):
        command("report", "pred.pkl", "--provider", market, *options)

    assert os.listdir() == ["pred.pkl"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["ui"], "No runs in"), (["report"], "No runs in"), (["report", "pred.csv"], "is not a file. No runs in")],
)
def test_without_a_store_none_is_made(arguments, message):
    with pytest.raises(DataError, match=message):
        command(*arguments)

    assert os.listdir() == []


@pytest.mark.parametrize("name", ["ui", "report"])
def test_a_file_that_is_no_store_is_refused(name):
    Path("notes.txt").write_text("not a database")

    with pytest.raises(DataError, match="not an MLflow store"):
        command(name, "--store", "notes.txt")


def test_a_port_in_use_is_said(empty_store):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match="--port"):
        command("ui", "--store", empty_store, "--port", taken.getsockname()[1])


def test_an_unknown_option_is_refused():
    with pytest.raises(ConfigError, match='Did you mean "benchmark"'):
        ReportRecord(None, bench_mark="SH000905")
