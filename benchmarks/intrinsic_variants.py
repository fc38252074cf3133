"""The four variants of intrinsic_csi300.yaml on a SIMULATED market whose preference rotates among the funds' styles.

    python benchmarks/intrinsic_variants.py [--seeds 5]

``results.py`` runs them on the real market.
"""

import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd
import qlib
from decay import daily
from qlib.utils import init_instance_by_config
from results_rows import VARIANTS, workflow
from results_tables import estimate

from qlib_ext.data.simulate import Strengths, simulate
from qlib_ext.models import IntrinsicEmbedding


def compare(provider: Path, seeds: int) -> pd.DataFrame:
    qlib.init(provider_uri=str(provider), region="cn", logging_level="WARNING")
    row = workflow("intrinsic_csi300").using(groups=1, checkpoint_dir=None)
    dataset = init_instance_by_config(row.config["task"]["dataset"])
    labels = dataset.prepare("test", col_set="label").iloc[:, 0].unstack()

    def rank_ic(variant: str, seed: int) -> pd.Series:
        model = IntrinsicEmbedding(**row.using(variant=variant, seed=seed).options)
        model.fit(dataset)
        return daily(model.predict(dataset).unstack(), labels)

    tables = {variant: pd.DataFrame([rank_ic(variant, seed) for seed in range(seeds)]) for variant in VARIANTS}
    print(f"SIMULATED market, {tables['lstm'].shape[1]} test days, {seeds} seeds")
    figures = {variant: [estimate(table), estimate(table - tables["lstm"])] for variant, table in tables.items()}
    return pd.DataFrame(figures, ["Rank IC", "Rank IC over lstm"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = parser.parse_args().seeds
    os.environ.pop("QLIB_EXT_SIDE_URI", None)  # the simulated market has holdings of its own
    with tempfile.TemporaryDirectory() as folder:
        simulate(Path(folder, "data"), 300, "2018-01-01", "2023-06-30", strengths=Strengths(preference=0.2))
        print(compare(Path(folder, "data"), seeds).to_string())
