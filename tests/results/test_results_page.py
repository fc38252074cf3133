"""benchmarks/results.py on made-up runs."""

import importlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.entities import Metric


@pytest.fixture
def results(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("results")


def store_run(row, seed, rank_ic, status="FINISHED"):
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    experiment = client.create_experiment(row.key(seed), str(Path("mlruns", row.key(seed)).resolve()))
    run = client.create_run(experiment, run_name=row.key(seed)).info
    client.log_batch(run.run_id, [Metric("Rank IC", rank_ic, 0, 0)])
    client.set_terminated(run.run_id, status)
    folder = Path(run.artifact_uri.removeprefix("file://"))
    (folder / "sig_analysis").mkdir(parents=True)
    (folder / "config").write_bytes(pickle.dumps({"task": row.task(seed)}))
    pd.Series(rank_ic + np.tile([0.1, -0.1], 50)).to_pickle(folder / "sig_analysis" / "ric.pkl")


def test_the_page_has_the_finished_runs_and_the_rest_are_listed(results, empty_store, capsys):
    shutil.copy(empty_store, "mlflow.db")
    rows = results.rows(Path("absent"))
    hist, alone = rows["hist"].using(n_seeds=5, hidden_size=8), rows["hist_alone"]
    store_run(hist, 0, 0.07)
    store_run(hist, 5, 0.09)
    store_run(hist, 10, 0.5, "FAILED")
    store_run(alone, 0, 0.04)
    store_run(rows["modules_all"], 0, 0.07)
    changes = ["--set", "hist.hidden_size=8", "--set", "hist.n_seeds=5", "--recent", "absent"]

    results.main(["--list", "hist", "hist_alone:0", "modules_all:2", "modules_all", *changes])
    results.main(["--page", "--out", "page.md", *changes])

    assert capsys.readouterr().out.split() == ["hist:10", "modules_all:2", "modules_all:1"]
    page = Path("page.md").read_text(encoding="utf-8")
    assert "results.py --set hist.hidden_size=8 --set hist.n_seeds=5\n" in page
    assert "| HIST, `hist_csi300.yaml` | 5 × 8 | 2 | 0.0800 ± 0.0141 |" in page
    assert "whole market: +0.0300 ± 0.0000" in page
    assert "| Plain HIST with side data imported |  | not run |" in page
    assert "| *Qlib's published HIST, Alpha360* | | | 0.0667 | 0.0522 | 9.9% | 1.37 |" in page


def test_a_key_follows_the_task_and_the_data_but_not_the_order_of_options(results):
    row = results.rows(Path())["hist"]
    turned = row.copy()
    turned.config["task"]["model"]["kwargs"] = dict(reversed(row.options.items()))
    others = [row.using(lr=1), row.copy(imported=True), row.copy(provider=Path()), row.copy(step="1y")]

    assert turned.key(0) == row.key(0)
    assert len({row.key(0), row.key(1), *(other.key(0) for other in others)}) == 6
