"""Rolling against fixed training: the figures of both, and their difference, paired by day.

    python benchmarks/rolling.py [WORKFLOW] [--step 1y] [--cpus N] [--set OPTION=VALUE ...]

It runs ``qlib-ext roll`` with one seed in the working folder, unless that has finished there. The first window of one
of our models is the workflow's own fit, so the fixed signal is that window's model on the whole test period.
"""

import argparse
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML

from qlib_ext.experiments import fitting
from qlib_ext.experiments.predict import narrow
from qlib_ext.experiments.predict_run import SavedRun
from qlib_ext.experiments.stamps import digest
from qlib_ext.experiments.task import DATASET, MODEL
from qlib_ext.host.runs import find_run, store_uri, stored_runs
from qlib_ext.records.report_run import read_run
from qlib_ext.report.comparison import Comparison
from qlib_ext.report.verdict import data_text

FIGURES = ["rank_ic", "rank_ic_se", "ic", "annual_excess", "annual_excess_se", "information_ratio", "max_drawdown"]


def finished(name):
    runs = stored_runs(store_uri(Path())) if Path("mlflow.db").exists() else []
    return next((run.id for run in runs if run.name.startswith(name) and run.status == "FINISHED"), None)


def rolled_run(arguments):
    yaml = YAML(typ="safe")
    config = yaml.load(arguments.workflow)
    options = {name: yaml.load(value) for name, value in (option.split("=") for option in arguments.set)}
    config["task"]["model"]["kwargs"] |= {"n_seeds": 1} | options
    name = config["experiment_name"] = f"{config['experiment_name']}-{digest((config, arguments.step))[:8]}"
    if not finished(name):
        yaml.dump(config, Path(f"{name}.yaml"))
        command = [Path(sys.executable).with_name("qlib-ext"), "roll", f"{name}.yaml", "--step", arguments.step]
        subprocess.run([*command, "--workers", "1", *["--cpus", arguments.cpus] * bool(arguments.cpus)], check=True)
    return finished(name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workflow", type=Path, nargs="?", default=Path(__file__).parents[1] / "workflows/hist_csi300.yaml"
    )
    parser.add_argument("--step", default="1y")
    parser.add_argument("--cpus")
    parser.add_argument("--set", nargs="+", default=[], help="options of the model")
    number = rolled_run(parser.parse_args())

    rolled = replace(read_run(find_run(Path(), number)), name="rolling")
    first, last = rolled.predictions.index.unique("datetime")[[0, -1]]
    window = SavedRun.find(Path(), SavedRun.find(Path(), number).window(first))
    provider, dataset = window.start_qlib(None), window.load(DATASET)
    narrow(dataset, provider, first, last)
    fixed = replace(rolled, name="fixed", predictions=fitting.scores(window.load(MODEL), dataset, (first, last)))

    tables = Comparison.of([rolled, fixed], provider).tables
    names = tables["runs"]["name"]
    daily = tables["daily_rank_ic"].rename(columns=names)
    print(f"\n{data_text(provider)}; {first:%Y-%m-%d} to {last:%Y-%m-%d}; one seed")
    for title, table in {
        "Figures": tables["runs"].set_index("name")[FIGURES],
        "Rank IC by year": daily.groupby(pd.Index(daily.index.year, name=None)).mean().T,
        "Rolling minus fixed": tables["differences"].set_index("measure")[["difference", "se", "p"]],
    }.items():
        print(f"\n{title}\n{table.rename_axis(None).round(4).to_string()}")
