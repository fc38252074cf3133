import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qlib.contrib.rolling.base import Rolling
from qlib.utils import init_instance_by_config
from qlib.workflow import R
from ruamel.yaml import YAML

from qlib_ext.data.provider import Provider
from qlib_ext.errors import ConfigError, TrainingError
from qlib_ext.experiments import fitting
from qlib_ext.experiments.job import read_file
from qlib_ext.experiments.predict import predict
from qlib_ext.experiments.resources import Resources
from qlib_ext.experiments.roll import RollOptions, roll, window_tasks
from qlib_ext.models.inputs.samples import training_samples
from qlib_ext.training.options import TrainingOptions

SHIPPED = sorted((Path(__file__).resolve().parents[2] / "workflows").glob("*.yaml"))
HIST = {
    "class": "HIST",
    "module_path": "qlib_ext.models",
    "kwargs": {"n_epochs": 1, "epoch_steps": 2, "hidden_size": 4},
}
LIGHTGBM = {"class": "LGBModel", "module_path": "qlib.contrib.model.gbdt", "kwargs": {"num_boost_round": 1}}


def windows(run):
    listed = json.loads(read_file(run, "windows.json"))["windows"]
    return [R.get_recorder(recorder_id=each["run"], experiment_id=run.experiment_id) for each in listed]


def fitted(task):
    model, dataset = (init_instance_by_config(copy.deepcopy(task[part])) for part in ("model", "dataset"))
    model.fit(dataset)
    return model, dataset


def test_the_stitched_signal_is_that_of_fits_on_dates_moved_by_hand(workflow, worker, tmp_path):
    workflow["task"]["record"].append({"class": "SigAnaRecord"})

    run = roll(workflow, RollOptions("2m", sliding=True), Resources())

    # Training ends two days early, for the label, and the second window starts 42 trading days after the first.
    by_hand = [
        (["2016-03-01", "2016-08-29"], ["2017-01-01", "2017-02-28"]),
        (["2016-04-28", "2016-10-31"], ["2017-03-01", "2017-03-31"]),
    ]
    expected, dataset = [], workflow["task"]["dataset"]["kwargs"]
    for train, test in by_hand:
        dataset["segments"] = {"train": train, "test": test}
        dataset["handler"]["kwargs"] |= {"fit_start_time": train[0], "fit_end_time": train[1]}
        model, data = fitted(workflow["task"])
        expected.append(model.predict(data))
    scores = run.load_object("pred.pkl")["score"]
    pd.testing.assert_series_equal(scores, pd.concat(expected), check_names=False)
    assert run.load_object("label.pkl").index.equals(scores.index)
    assert "Rank IC" in run.list_metrics()
    np.testing.assert_allclose(run.load_object("params.pkl").weights, model.weights)
    assert [each.list_tags()["mlflow.parentRunId"] for each in windows(run)] == [run.id] * 2
    for day in pd.to_datetime(["2017-02-28", "2017-03-01"]):
        pd.testing.assert_series_equal(predict(tmp_path, day=day).scores.sort_index(), scores[day], check_names=False)


def test_mending_a_record_refits_nothing_and_a_strategy_that_names_the_model_gets_the_signal(workflow, worker):
    strategy = {"class": "TopkDropoutStrategy", "module_path": "qlib.contrib.strategy"}
    strategy["kwargs"] = {"signal": ["<MODEL>", "<DATASET>"], "topk": 5, "n_drop": 1}
    backtest = {"start_time": "2017-01-01", "end_time": "2017-03-31", "account": 1e6, "benchmark": "SH999999"}
    record = {"class": "FastPortAnaRecord", "module_path": "qlib_ext.records"}
    workflow["task"]["record"].append(record | {"kwargs": {"config": {"strategy": strategy, "backtest": backtest}}})
    with pytest.raises(ValueError, match="SH999999"):
        roll(workflow, RollOptions(), Resources())

    backtest["benchmark"] = "SH000300"
    run = roll(workflow, RollOptions(), Resources())

    assert "1day.excess_return_with_cost.information_ratio" in run.list_metrics()
    assert len(Path("fits").read_text().splitlines()) == 1


def test_dates_inside_processors_move_too_and_a_long_label_is_purged(workflow, market):
    handler = workflow["task"]["dataset"]["kwargs"]["handler"]["kwargs"]
    handler["label"] = ["Ref($close, -21) / Ref($close, -1) - 1"]
    handler["infer_processors"][0]["kwargs"] |= {"fit_start_time": "2016-01-01", "fit_end_time": "2017-03-31"}

    for task in window_tasks(workflow, RollOptions("1m")):
        dataset = task.workflow["task"]["dataset"]["kwargs"]
        train, valid, test = dataset["segments"].values()
        for own in (dataset["handler"]["kwargs"], dataset["handler"]["kwargs"]["infer_processors"][0]["kwargs"]):
            assert [own["fit_start_time"], own["fit_end_time"]] == train
        assert dataset["handler"]["kwargs"]["end_time"] == test[1]
        assert len(Provider(market).days(train[1], valid[0])) == len(Provider(market).days(valid[1], test[0])) == 23


def test_a_handler_that_hides_its_label_or_its_statistics_is_refused(workflow):
    dataset = workflow["task"]["dataset"]["kwargs"]
    loader = {"class": "StaticDataLoader", "kwargs": {"config": "frame.pkl"}}
    dataset["handler"] = {"class": "qlib.data.dataset.handler.DataHandlerLP", "kwargs": {"data_loader": loader}}
    with pytest.raises(ConfigError, match="--label-days"):
        window_tasks(workflow, RollOptions())
    assert len(window_tasks(workflow, RollOptions(label_days=2))) == 1

    dataset["handler"] = {"class": "Alpha361", "module_path": "qlib_ext.handlers"}
    with pytest.raises(ConfigError, match=r"handler cannot be found .*Alpha361"):
        window_tasks(workflow, RollOptions())

    dataset["handler"] = "file://handler.pkl"
    with pytest.raises(ConfigError, match="saved handler"):
        window_tasks(workflow, RollOptions())


def test_a_warm_start_hands_each_window_the_model_before_it(workflow, worker):
    workflow["task"]["model"]["class"] = "WarmProbe"
    options = RollOptions("1m", warm_start=True)

    run = roll(workflow, options, Resources())

    cold = [fitted(task.workflow["task"])[0].weights for task in window_tasks(workflow, options)]
    np.testing.assert_allclose(run.load_object("params.pkl").weights, sum(cold), rtol=1e-4)


def test_our_models_start_warm(workflow):
    task = workflow["task"] | {"model": HIST}
    first, dataset = fitted(task)
    by_hand = init_instance_by_config(HIST)
    by_hand.fit(dataset, start_from=first)

    warm = fitting.fit(init_instance_by_config(HIST), dataset, earlier=first)

    assert warm.weights == by_hand.weights != first.weights


def test_no_head_of_our_models_learns_from_a_windows_test_days_however_long_its_horizon(workflow, market):
    workflow["task"]["model"] = HIST | {"kwargs": {"horizons": [20]}}
    dataset = workflow["task"]["dataset"]["kwargs"]
    dataset["segments"] = {"train": ["2016-09-01", "2016-12-31"], "test": ["2017-01-01", "2017-03-31"]}
    task, calendar = window_tasks(workflow, RollOptions("2m"))[1].workflow["task"], Provider(market).calendar
    options = TrainingOptions(**init_instance_by_config(task["model"]).training)

    samples, _ = training_samples(init_instance_by_config(task["dataset"]), options, False, False)

    last = [samples.days[np.isfinite(head).any(axis=1)][-1] for head in samples.labels]
    assert list(calendar.get_loc("2017-03-01") - calendar.get_indexer(last)) == [3, 22]


@pytest.mark.filterwarnings("ignore")
def test_qlibs_own_models_start_warm(workflow):
    dataset = init_instance_by_config(workflow["task"]["dataset"])
    with R.start(experiment_name="warm"):
        trees = fitting.fit(init_instance_by_config(LIGHTGBM), dataset)
        assert fitting.fit(init_instance_by_config(LIGHTGBM), dataset, earlier=trees).model.num_trees() == 2

    sizes = {"hidden_size": 2, "num_layers": 1, "n_epochs": 1, "batch_size": 1000, "lr": 0, "GPU": -1}
    gru = {"class": "GRU", "module_path": "qlib.contrib.model.pytorch_gru"}
    earlier, new = (init_instance_by_config(gru | {"kwargs": sizes | {"seed": seed}}) for seed in (0, 1))
    weights = earlier.gru_model.fc_out.weight.clone()
    fitting.check_warm_start(new)
    with R.start(experiment_name="warm"):
        assert fitting.fit(new, dataset, earlier=earlier).gru_model.fc_out.weight.equal(weights)


def test_a_model_that_cannot_start_warm_is_refused_before_any_fit(workflow, worker, runs):
    with pytest.raises(TrainingError, match=r"1 of 3 tasks failed(.|\n)*Probe cannot start from an earlier fit"):
        roll(workflow, RollOptions("1m", warm_start=True), Resources())

    assert not Path("fits").exists()
    assert runs("tiny_roll")["tiny_roll"].info.status == "FAILED"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", [path for path in SHIPPED if "paper" not in path.stem], ids=lambda path: path.stem)
def test_qlibs_rolling_makes_the_tasks_of_every_workflow_on_our_handlers(path, workflow):
    config, tiny = YAML(typ="safe").load(path), workflow["task"]["dataset"]["kwargs"]
    dataset = config["task"]["dataset"]["kwargs"]
    dataset["segments"] = tiny["segments"]
    dataset["handler"]["kwargs"] |= {k: v for k, v in tiny["handler"]["kwargs"].items() if "processors" not in k}
    YAML(typ="safe").dump(config, Path("workflow.yaml"))

    _, second = Rolling(Path("workflow.yaml").resolve(), horizon=1, step=40).get_task_list()

    assert len(init_instance_by_config(second["dataset"]).prepare("test", "label")) > 100
    assert len(window_tasks(config, RollOptions("40d"))) == 2


@pytest.mark.filterwarnings("ignore")
def test_qlibs_rolling_runs_the_main_workflow_with_its_records(workflow, runs):
    config, tiny = (
        YAML(typ="safe").load(SHIPPED[0].with_name("hist_csi300.yaml")),
        workflow["task"]["dataset"]["kwargs"],
    )
    task = config["task"]
    task["model"] = HIST
    task["dataset"]["kwargs"]["segments"] = tiny["segments"]
    task["dataset"]["kwargs"]["handler"]["kwargs"] |= {
        k: v for k, v in tiny["handler"]["kwargs"].items() if "time" in k
    }
    task["record"][2]["kwargs"]["config"]["backtest"]["end_time"] = tiny["segments"]["test"][1]
    YAML(typ="safe").dump(config, Path("workflow.yaml"))

    Rolling(Path("workflow.yaml").resolve(), exp_name="rolled", horizon=1, step=40).run()

    run = runs("rolled")["rolled"]
    assert {"Rank IC", "factor.rank_ic", "1day.excess_return_with_cost.information_ratio"} <= run.data.metrics.keys()
    assert Path(run.info.artifact_uri, "report", "report.html").is_file()
    days = pd.read_pickle(Path(run.info.artifact_uri, "pred.pkl")).index.unique("datetime")
    assert list(days) == list(pd.bdate_range("2017-01-02", "2017-03-31"))
