"""Run a workflow through ``qrun`` with several seeds, and print each run's figures with their mean and spread.

    python benchmarks/seeds.py workflows/hist_csi300.yaml [--seeds 0 2 4] [--set OPTION=VALUE ...]

Runs go to the store in the working folder. A seed that has finished there is not run again.
"""

import argparse
import copy
import hashlib
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from ruamel.yaml import YAML

from qlib_ext.analysis.ic import rank_ic

STORE = "sqlite:///mlflow.db"
FIGURES = {
    "Rank IC": "Rank IC",
    "Rank ICIR": "Rank ICIR",
    "IC": "IC",
    "neutral Rank IC": "factor.neutral_rank_ic",
    "CSI300 Rank IC": "factor.rank_ic_csi300",
    "CSI500 Rank IC": "factor.rank_ic_csi500",
    "top group excess": "factor.excess_return",
    "top group Sharpe": "factor.excess_sharpe",
    "excess": "1day.excess_return_with_cost.annualized_return",
    "IR": "1day.excess_return_with_cost.information_ratio",
    "drawdown": "1day.excess_return_with_cost.max_drawdown",
    "exchange excess": "exchange.excess.annual_return",
    "exchange IR": "exchange.excess.information_ratio",
}


def finished_run(config, seed):
    """The finished run of this very config and seed, which is made if there is none."""
    config = copy.deepcopy(config)
    config["task"]["model"]["kwargs"]["seed"] = seed
    name = f"{config['experiment_name']}-{hashlib.sha256(repr(config).encode()).hexdigest()[:8]}"
    client = MlflowClient(STORE)

    def finished():
        experiment = client.get_experiment_by_name(name)
        return experiment and client.search_runs([experiment.experiment_id], "status = 'FINISHED'")

    if not finished():
        with tempfile.TemporaryDirectory() as folder:
            YAML(typ="safe").dump(config | {"experiment_name": name}, Path(folder, "workflow.yaml"))
            subprocess.run([Path(sys.executable).with_name("qrun"), Path(folder, "workflow.yaml")], check=True)
    return finished()[0]


def figures(run):
    curve = MlflowClient(STORE).get_metric_history(run.info.run_id, "valid_rank_ic")
    found = {title: run.data.metrics[metric] for title, metric in FIGURES.items() if metric in run.data.metrics}
    return ({"valid Rank IC": max(point.value for point in curve)} if curve else {}) | found


def artifact(run, name):
    return pd.read_pickle(Path(run.info.artifact_uri.removeprefix("file://"), name))


def correlation(first, second):
    """The mean of the daily rank correlations of two runs' scores."""
    grids = (artifact(run, "pred.pkl").iloc[:, 0].unstack() for run in (first, second))
    return np.nanmean(rank_ic(*(grid.to_numpy() for grid in pd.DataFrame.align(*grids))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workflow", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 2, 4], help="apart, as an ensemble takes the next")
    parser.add_argument("--set", nargs="+", default=[], help="options of the model")
    arguments, yaml = parser.parse_args(), YAML(typ="safe")
    config = yaml.load(arguments.workflow)
    config["task"]["model"]["kwargs"] |= {
        name: yaml.load(value) for name, value in (option.split("=") for option in arguments.set)
    }
    runs = {f"seed {seed}": finished_run(config, seed) for seed in arguments.seeds}
    table = pd.DataFrame({name: figures(run) for name, run in runs.items()}).T
    print(pd.concat([table, table.agg(["mean", "std"])]).T.round(4).to_string())
    pairs = (f"{correlation(*pair):.3f}" for pair in itertools.combinations(runs.values(), 2))
    print("Correlation of the seeds' scores:", ", ".join(pairs))
