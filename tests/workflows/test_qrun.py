"""The shipped workflows, run as users run them, on the simulated market."""

import datetime
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient
from qlib.utils import init_instance_by_config
from ruamel.yaml import YAML

WORKFLOWS = sorted((Path(__file__).resolve().parents[2] / "workflows").glob("*.yaml"))
SEGMENTS = {
    "train": [datetime.date(2016, 3, 1), datetime.date(2016, 8, 31)],
    "valid": [datetime.date(2016, 9, 5), datetime.date(2016, 12, 28)],
    "test": [datetime.date(2017, 1, 1), datetime.date(2017, 3, 31)],
}


def load(name):
    return YAML(typ="safe").load(WORKFLOWS[0].with_name(f"{name}.yaml"))


def shortened(name, **options):
    config = load(name)
    dataset = config["task"]["dataset"]["kwargs"]
    (first, fit_end), last = SEGMENTS["train"], SEGMENTS["test"][1]
    dataset["segments"] = SEGMENTS
    dataset["handler"]["kwargs"] |= {"start_time": first, "end_time": last}
    dataset["handler"]["kwargs"] |= {"fit_start_time": first, "fit_end_time": fit_end}
    config["task"]["model"]["kwargs"] |= options
    for record in config["task"]["record"]:
        if "config" in record["kwargs"]:
            record["kwargs"]["config"]["backtest"]["end_time"] = last
    return config


def qrun(config, provider):
    YAML(typ="safe").dump(config, Path("workflow.yaml"))
    command = [Path(sys.executable).with_name("qrun"), "workflow.yaml"]
    environment = os.environ | {"QLIB_PROVIDER_URI": str(provider)}
    run = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return run.returncode, [line for line in run.stdout.splitlines() if line and not line.startswith("Training")]


def test_the_main_workflow_runs_from_any_folder_and_says_that_the_market_is_simulated(market):
    status, lines = qrun(shortened("hist_csi300", n_epochs=3, hidden_size=16), market)

    assert status == 0, lines
    assert len(lines) < 40, lines
    assert sum("SIMULATED" in line for line in lines) >= 2
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    (run,) = client.search_runs([client.get_experiment_by_name("hist_csi300").experiment_id])
    assert (run.info.run_name, run.info.status) == ("hist_csi300 (SIMULATED)", "FINISHED")
    assert run.data.metrics["Rank IC"] == pytest.approx(run.data.metrics["factor.rank_ic"], abs=1e-6)
    assert {"1day.excess_return_with_cost.information_ratio", "valid_rank_ic"} <= run.data.metrics.keys()
    assert float(run.data.tags["concept_coverage"]) > 0.9
    (artifacts,) = Path("mlruns").glob("*/*/artifacts")
    assert "SIMULATED" in (artifacts / "report" / "report.html").read_text(encoding="utf-8")
    assert pd.read_pickle(artifacts / "pred.pkl")["score"].notna().all()


def test_with_no_data_qrun_says_what_to_run(tmp_path):
    status, lines = qrun(load("hist_csi300"), tmp_path / "missing")

    assert status != 0
    assert lines[-1].startswith("Error: No market data in")
    assert '"qlib-ext data get"' in lines[-1]
    assert len(lines) < 5, lines


def test_a_misspelt_option_is_one_line_and_the_run_is_marked_failed(market):
    status, lines = qrun(shortened("hist_csi300", hiden_size=8), market)

    assert status != 0
    assert lines[-1] == 'Error: HIST has no option "hiden_size". Did you mean "hidden_size"?'
    assert len(lines) < 5, lines
    (run,) = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}").search_runs(["1"])
    assert run.info.status == "FAILED"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [path.stem for path in WORKFLOWS])
def test_every_workflow_fits_and_scores(name, market, use_provider):
    use_provider(market)
    tiny = {"num_boost_round": 2} if "lightgbm" in name else {"n_epochs": 1, "epoch_steps": 5, "hidden_size": 4}
    task = shortened(name, **tiny)["task"]
    task["dataset"]["kwargs"]["handler"]["kwargs"]["instruments"] = ["SH600000", "SH600001", "SZ000001", "SZ000002"]
    model, dataset = (init_instance_by_config(task[part]) for part in ("model", "dataset"))

    model.fit(dataset)

    scores = model.predict(dataset)
    pd.testing.assert_index_equal(scores.index, dataset.prepare("test").index)
    assert scores.notna().all()
    assert load(name)["experiment_name"] == name


@pytest.mark.parametrize("name", ["enhanced_csi300", "enhanced_csi500"])
def test_the_enhanced_portfolios_use_the_whole_market_signal(name):
    for part in ("model", "dataset"):
        assert load(name)["task"][part] == load("factorgcl_all")["task"][part]


def test_lightgbms_segments_leave_room_for_its_label():
    segments = load("lightgbm_csi300")["task"]["dataset"]["kwargs"]["segments"]

    for earlier, later in (("train", "valid"), ("valid", "test")):
        assert len(pd.bdate_range(segments[earlier][1], segments[later][0], inclusive="neither")) >= 2
