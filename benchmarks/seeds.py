"""Run a workflow through ``qrun`` with several seeds, and print each run's figures with their mean and spread.

    python benchmarks/seeds.py workflows/hist_csi300.yaml [--seeds 0 3 6] [--set OPTION=VALUE ...]

Runs go to the store in the working folder, as those of ``results.py`` do, and are not made twice.
"""

import argparse
import functools
import itertools
from pathlib import Path

import pandas as pd
from overlap import correlation
from results_runs import Row, has_side_data
from results_tables import FIGURES

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workflow", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", help="by default three, as far apart as an ensemble is large")
    parser.add_argument("--set", nargs="+", default=[], help="options of the model")
    arguments = parser.parse_args()
    row = Row.read(arguments.workflow, imported=has_side_data())
    row = functools.reduce(Row.changed, arguments.set, row)
    runs = {seed: row.make(seed) for seed in arguments.seeds or row.seeds}
    names = {metric: name for name, (metric, _) in FIGURES.items()}
    table = pd.DataFrame({seed: run.metrics for seed, run in runs.items()}).T.filter(names).rename(columns=names)
    print(pd.concat([table, table.agg(["mean", "std"])]).T.round(4).to_string())
    pairs = (f"{correlation(*pair):.3f}" for pair in itertools.combinations(runs.values(), 2))
    print("Correlation of the seeds' scores:", ", ".join(pairs))
