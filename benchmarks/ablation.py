"""The FactorGCL source's ablation, on the data and training options of ``factorgcl_all.yaml``.

    python benchmarks/ablation.py [--seeds 0 1 2] [--only GRU HIST ...]

Runs go to the store in the working folder, as those of ``seeds.py`` do, and are not made twice.
"""

import argparse
import copy
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML
from seeds import figures, finished_run

from qlib_ext import models
from qlib_ext.host.options import names
from qlib_ext.training.options import TrainingOptions

WORKFLOWS = Path(__file__).resolve().parents[1] / "workflows"
OURS = ("common_weight", "neutralise")  # not in the source, and not in HIST
STEPS = {
    "GRU": ("HIST", {"predefined": False, "hidden": False, "individual": False}),
    "HIST": ("HIST", {}),
    "shared": ("HISTHyperGCN", {"shared_transform": True}),
    "separate": ("HISTHyperGCN", {}),
    "temporal": ("FactorGCL", {"cross_sectional": False}),
    "both": ("FactorGCL", {}),
}


def variant(config, kind, options):
    """The workflow without its report, and with one network of another model, which keeps the options that it knows."""
    config = copy.deepcopy(config)
    task, known = config["task"], names(getattr(models, kind).network_options, TrainingOptions)
    kept = {name: value for name, value in task["model"]["kwargs"].items() if name in known and name not in OURS}
    task["model"] |= {"class": kind, "kwargs": kept | options | {"n_seeds": 1}}
    task["record"] = [record for record in task["record"] if record["class"] != "ReportRecord"]
    return config


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS))
    arguments, config = parser.parse_args(), YAML(typ="safe").load(WORKFLOWS / "factorgcl_all.yaml")
    rows = {
        (name, seed): figures(finished_run(variant(config, *STEPS[name]), seed))
        for seed in arguments.seeds
        for name in arguments.only
    }
    print(pd.DataFrame(rows).T.groupby(level=0, sort=False).agg(["mean", "std"]).T.round(4).to_string())
