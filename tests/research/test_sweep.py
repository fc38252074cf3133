import os
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from qlib.data import D
from qlib.model.trainer import task_train
from typer.testing import CliRunner

from qlib_ext.cli import app
from qlib_ext.errors import ConfigError, TrainingError
from qlib_ext.experiments import local_pool, runner
from qlib_ext.experiments.grid import read_values, trials
from qlib_ext.experiments.resources import Resources
from qlib_ext.experiments.stamps import code_stamp, data_stamps
from qlib_ext.experiments.sweep import sweep
from qlib_ext.experiments.task import Task
from qlib_ext.experiments.workflow import load_workflow
from qlib_ext.host.runs import find_run


def artifact(run, name):
    return pd.read_pickle(Path(run.info.artifact_uri, name))


def test_settings_are_ranked_by_their_seeds_mean_on_validation_and_each_run_is_as_qrun_makes_it(
    workflow, worker, runs, tmp_path
):
    workflow["task"]["record"].append({"class": "SigAnaRecord"})

    ranking = sweep(workflow, {"sign": [-1, 1], "seed": [0, 1]}, Resources())

    found = runs("tiny_sweep")
    parent = found.pop("tiny_sweep")
    stocks = workflow["task"]["dataset"]["kwargs"]["handler"]["kwargs"]["instruments"]
    # The label of 2016-12-29 would end on the first day of the test.
    label = D.features(stocks, ["Ref($close, -2) / Ref($close, -1) - 1"], "2016-09-01", "2016-12-28").swaplevel()
    expected = {}
    for name, run in found.items():
        both = label.join(artifact(run, "valid_pred.pkl")).dropna()
        expected[name] = both.groupby("datetime").apply(lambda day: day.corr("spearman").iloc[0, 1]).mean()
        assert run.data.metrics["sweep.valid_rank_ic"] == pytest.approx(expected[name], abs=1e-4)
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
    means = pd.Series(expected).groupby(lambda name: name.split()[0]).mean().sort_values(ascending=False)
    assert list(ranking.settings["setting"]) == list(means.index)
    assert list(ranking.settings["valid_rank_ic"]) == pytest.approx(list(means), abs=1e-4)
    assert artifact(parent, "pred.pkl").equals(artifact(found[f"{means.index[0]} seed=0"], "pred.pkl"))
    assert "SIMULATED" in Path(parent.info.artifact_uri, "sweep", "report.html").read_text(encoding="utf-8")
    assert find_run(tmp_path, None).id == parent.info.run_id

    plain = task_train(workflow["task"], "plain")
    pd.testing.assert_frame_equal(artifact(found["sign=1 seed=0"], "pred.pkl"), plain.load_object("pred.pkl"))
    assert found["sign=1 seed=0"].data.metrics["Rank IC"] == pytest.approx(plain.list_metrics()["Rank IC"])


def test_a_failed_task_fails_the_sweep_but_the_rest_are_ranked_and_kept(workflow, worker, runs, capsys):
    with pytest.raises(TrainingError, match=r"1 of 2 tasks failed.*\n  columns=99: ValueError: Cannot take a larger"):
        sweep(workflow, {"columns": [99, 3]}, Resources())

    found = runs("tiny_sweep")
    statuses = {name: run.info.status for name, run in found.items()}
    assert statuses == {"tiny_sweep": "FAILED", "columns=99": "FAILED", "columns=3": "FINISHED"}
    assert "Traceback" in Path(found["columns=99"].info.artifact_uri, "log.txt").read_text()
    assert "Best on validation: columns=3" in capsys.readouterr().out

    ranking = sweep(workflow, {"columns": [4, 3]}, Resources())

    assert found["columns=3"].info.run_id in ranking.runs.index
    assert len(Path("fits").read_text().splitlines()) == 3


def test_a_swept_label_is_not_judged_on_days_that_its_longest_has_trained_on(workflow, worker):
    labels = [[f"Ref($close, -{days + 1}) / Ref($close, -1) - 1"] for days in (1, 20)]

    ranking = sweep(workflow, {"handler.label": labels}, Resources())

    # Training ends on 2016-08-31, whose 20-day label holds the change of 2016-09-29.
    assert (ranking.horizon, ranking.daily.index[0]) == (1, pd.Timestamp("2016-09-28"))


def test_a_node_with_other_data_refuses_the_task(workflow, warm_worker):
    site = replace(runner._site()[0], sizes="other")

    result = warm_worker.submit(Task("fit", workflow), site, None).result()

    assert "is not what the driver started with" in result.error


def test_a_copy_of_the_data_is_the_same_data_but_a_write_or_an_edit_makes_finished_tasks_stale(market, monkeypatch):
    shutil.copytree(market / "calendars", "data/calendars")
    sizes, times = data_stamps({"day": "data"}, "side")
    os.utime("data/calendars/day.txt", (0, 0))
    assert [old == new for old, new in zip((sizes, times), data_stamps({"day": "data"}, "side"), strict=True)] == [
        True,
        False,
    ]
    Path("data/calendars/day.txt").write_text("2020-01-02")
    assert data_stamps({"day": "data"}, "side")[0] != sizes

    Path("mine.py").write_text("a = 1")
    monkeypatch.syspath_prepend(Path.cwd())
    configs = [{"module_path": "mine"}, {"module_path": "mine.py"}, {"class": "mine.Model"}]
    before = [code_stamp(config) for config in configs]
    Path("mine.py").write_text("a = 22")
    assert not set(before) & {code_stamp(config) for config in configs}


def test_values_are_yaml_and_reach_the_model_and_the_handler():
    handler = {"kwargs": {"instruments": "all"}}
    workflow = {"task": {"model": {"class": "M"}, "dataset": {"kwargs": {"handler": handler}}}}
    values = read_values(["horizons=[2,5],[5]", "lr=1e-3, 0.001", "handler.instruments=csi300", "seed=0", "seed=7"])

    *_, last = found = trials(workflow, values)

    assert len(found) == 4
    assert last.name == "horizons=[5] lr=0.001 handler.instruments=csi300 seed=7"
    assert last.workflow["task"]["model"]["kwargs"] == {"horizons": [5], "lr": 0.001, "seed": 7}
    assert last.workflow["task"]["dataset"]["kwargs"]["handler"]["kwargs"] == {"instruments": "csi300"}
    assert handler == {"kwargs": {"instruments": "all"}}


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["lr"], "NAME=A,B"),
        (["lr=[1"], "NAME=A,B"),
        (["seed=0 1"], "whole numbers"),
        (["handlr.label=1"], "not in the workflow"),
        (["lr=1", "model.lr=2"], "two names"),
        ([f"{name}={','.join('0123456789')}" for name in "abcdefghi"], "over the limit"),
    ],
)
def test_bad_values_are_refused(assignments, message):
    with pytest.raises(ConfigError, match=message):
        trials({"task": {"model": {}}}, read_values(assignments))


@pytest.mark.parametrize(
    ("words", "address"),
    [("w.yaml", None), ("w.yaml --ray", "local"), ("--ray w.yaml", "local"), ("--ray auto w.yaml", "auto")],
)
def test_rays_address_may_be_left_out(words, address, monkeypatch):
    given = []
    monkeypatch.setattr("qlib_ext.cli.research._start", lambda path: {})
    monkeypatch.setattr("qlib_ext.experiments.sweep.sweep", lambda *arguments: given.append(arguments[2]))

    CliRunner().invoke(app, ["sweep", "--seeds", "0", *words.split()], catch_exceptions=False)

    assert given == [Resources(ray=address)]


def test_gpu_shares_spread_workers_over_the_visible_devices(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with local_pool.local_pool(Resources(workers=9, gpus=0.5), tasks=9) as pool:
        assert [worker.environment["CUDA_VISIBLE_DEVICES"] for worker in pool.workers] == ["3", "5", "3", "5"]

    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    with pytest.raises(ConfigError, match="no GPU"), local_pool.local_pool(Resources(gpus=0.5), tasks=1):
        pass


def test_a_workflow_is_read_with_its_template_and_its_base(monkeypatch):
    Path("flows").mkdir()
    Path("flows/base.yaml").write_text("task: {model: {class: A, kwargs: {lr: 1, seed: 0}}, dataset: {}}")
    Path("flows/own.yaml").write_text("BASE_CONFIG_PATH: base.yaml\ntask: {model: {kwargs: {lr: {{ RATE }} }}}")
    monkeypatch.setenv("RATE", "0.5")

    assert load_workflow("flows/own.yaml")["task"]["model"] == {"class": "A", "kwargs": {"lr": 0.5, "seed": 0}}
    for text, message in (("a: [", "not a workflow in YAML"), ("", "no keys"), ("task: {}", "no task.model")):
        Path("bad.yaml").write_text(text)
        with pytest.raises(ConfigError, match=message):
            load_workflow("bad.yaml")
    with pytest.raises(ConfigError, match="No such file"):
        load_workflow("missing.yaml")
