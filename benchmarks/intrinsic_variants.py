"""The four variants of IntrinsicEmbedding on the test period of intrinsic_csi300.yaml, over several seeds.

    python benchmarks/intrinsic_variants.py [--simulated] [--seeds 5]

It reads Qlib's provider and its holdings, or with --simulated, a market with rotating fund preferences. A standard
error adds the variance over days, of the seeds' mean, to that over seeds, of the days' mean.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import qlib
from qlib.utils import init_instance_by_config
from ruamel.yaml import YAML

from qlib_ext.analysis.ic import rank_ic
from qlib_ext.analysis.performance import DAYS_A_YEAR, drawdowns, standard_error
from qlib_ext.analysis.precision import precision_table
from qlib_ext.data.provider import default_root
from qlib_ext.data.simulate import Strengths, simulate
from qlib_ext.models import IntrinsicEmbedding

WORKFLOW = Path(__file__).resolve().parents[1] / "workflows" / "intrinsic_csi300.yaml"
VARIANTS = ("lstm", "static", "state", "trend")
TOP = 50
OVERLAP = 5  # days over which a daily figure's errors may be correlated


def judged(scores: pd.Series, labels: pd.DataFrame) -> dict:
    """Two daily series and three numbers. The top 50 are chosen anew each day, and pay no costs."""
    scores = scores.unstack().reindex_like(labels)
    top = scores.rank(axis=1, ascending=False, method="first") <= TOP
    excess = (labels.where(top).mean(axis=1) - labels.mean(axis=1)).to_numpy()
    precision = precision_table(scores.to_numpy(), labels.to_numpy(), [TOP]).loc[TOP]
    return {
        "Rank IC": rank_ic(scores.to_numpy(), labels.to_numpy()),
        "top-50 excess": excess * DAYS_A_YEAR,
        "its drawdown": np.min(drawdowns(excess)),
        "MAP": precision["map"],
        "MRR": precision["mrr"],
    }


def estimate(values: np.ndarray) -> str:
    """The mean and standard error of ``(seed, day)`` values."""
    over_seeds = values.mean(axis=1).var(ddof=1) / len(values)
    return f"{values.mean():.4f} ± {np.sqrt(standard_error(values.mean(axis=0), OVERLAP) ** 2 + over_seeds):.4f}"


def compare(provider: Path, seeds: int, **overrides: object) -> pd.DataFrame:
    qlib.init(provider_uri=str(provider), region="cn", logging_level="WARNING")
    task = YAML(typ="safe").load(WORKFLOW)["task"]
    dataset = init_instance_by_config(task["dataset"])
    labels = dataset.prepare("test", col_set="label").iloc[:, 0].unstack().dropna(how="all")
    runs, rows = {variant: [] for variant in VARIANTS}, {}
    for seed in range(seeds):
        for variant in VARIANTS:
            options = task["model"]["kwargs"] | overrides | {"variant": variant, "seed": seed, "checkpoint_dir": None}
            model = IntrinsicEmbedding(**options)
            model.fit(dataset)
            figures = judged(model.predict(dataset), labels) | {"valid Rank IC": max(model.curves[0]["valid_rank_ic"])}
            runs[variant].append(figures)
            print(f"seed {seed}, {variant}: Rank IC {np.mean(figures['Rank IC']):.4f}", flush=True)
    for variant, own in runs.items():
        rows[variant] = row = {}
        for name in own[0]:
            values, plain = (np.array([run[name] for run in each]) for each in (own, runs["lstm"]))
            if values.ndim == 1:
                row[name] = f"{values.mean():.4f}"
            else:
                row[name], row[f"{name}, seeds' sd"] = estimate(values), f"{values.mean(axis=1).std(ddof=1):.4f}"
                row[f"{name} over lstm"] = "" if variant == "lstm" else estimate(values - plain)
    print(f"{len(labels)} test days, {seeds} seeds")
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulated", action="store_true")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.simulated:
        with tempfile.TemporaryDirectory() as folder:
            simulate(Path(folder, "data"), 300, "2018-01-01", "2023-06-30", strengths=Strengths(preference=0.2))
            print(f"SIMULATED\n{compare(Path(folder, 'data'), arguments.seeds, groups=1).to_string()}")
    else:
        print(compare(default_root(), arguments.seeds).to_string())
