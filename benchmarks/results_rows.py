"""The rows of the results page, each derived from a workflow as it stands today."""

from pathlib import Path
from typing import Any

from results_runs import Row

WORKFLOWS = Path(__file__).resolve().parents[1] / "workflows"
SAME_CLOSE = "Ref($close, -1) / $close - 1"
VARIANTS = ("lstm", "static", "state", "trend")
GRU = {"predefined": False, "hidden": False, "individual": False}
TWO_LAYERS = {"num_layers": 2, "dropout": 0.3, "n_epochs": 14, "early_stop": 5, "n_seeds": 2}
MOVED = {
    "train": ["2012-01-01", "2018-12-31"],
    "valid": ["2019-01-01", "2020-01-31"],
    "test": ["2020-02-01", "2020-08-01"],
}


def rows(recent: Path) -> dict[str, Row]:
    """By name. ``recent`` is a provider that reaches mid-2023."""
    hist, hist100, factorgcl = workflow("hist_csi300"), workflow("hist_csi100"), workflow("factorgcl_csi300")
    single = hist.using(n_seeds=1)
    two_layer = without(hist, "centre", "discount_common", "jitter", "groups", "group_size").using(**TWO_LAYERS)
    alone = single.copy()
    del alone.handler["train_instruments"]
    vgcnn = factorgcl.copy()
    vgcnn.config["task"]["model"] = workflow("vgcnn20_all").config["task"]["model"]
    holdings = workflow("intrinsic_csi300", imported=True, provider=recent)
    # The source's ablation has no tempering, which is ours, and which HIST lacks.
    plain = without(workflow("factorgcl_all", imported=True).using(n_seeds=1), "common_weight", "neutralise")
    plain_hypergcn = as_model(without(plain, "gamma"), "HISTHyperGCN")
    plain_hist = as_model(without(plain, "gamma", "prototypes"), "HIST")
    return {
        "hist_large": workflow("hist_csi300_large", count=1),
        "hist": hist,
        "hist_alone": alone,
        "hist_moved": moved(hist.copy(count=1)),
        "hist_plain": two_layer,
        "hist_imported": two_layer.copy(imported=True),
        "factorgcl": factorgcl,
        "hypergcn": as_model(without(factorgcl, "gamma"), "HISTHyperGCN").using(n_seeds=1),
        "vgcnn": vgcnn,
        "lightgbm": workflow("lightgbm_csi300"),
        "hist_csi100": hist100.using(n_seeds=1),
        "modules_gru": single.using(**GRU),
        "modules_predefined": single.using(**GRU | {"predefined": True}),
        "modules_hidden": single.using(**GRU | {"predefined": True, "hidden": True}),
        "modules_all": single,
        "same_close_csi300": same_close(hist),
        "same_close_csi100": same_close(hist100),
        "fixed": two_layer.using(n_seeds=1).copy(count=1),
        "rolling": two_layer.using(n_seeds=1).copy(count=1, step="1y"),
        **{f"holdings_{variant}": holdings.using(variant=variant) for variant in VARIANTS},
        "factorgcl_all": workflow("factorgcl_all"),
        "hypergcn_all": workflow("hypergcn_all"),
        "vgcnn20_all": workflow("vgcnn20_all", imported=True),
        "vgcnn60_all": workflow("vgcnn60_all", imported=True),
        "steps_gru": plain_hist.using(**GRU),
        "steps_hist": plain_hist,
        "steps_shared": plain_hypergcn.using(shared_transform=True),
        "steps_separate": plain_hypergcn,
        "steps_temporal": plain.using(cross_sectional=False),
        "steps_both": plain,
    }


def workflow(name: str, **fields: Any) -> Row:
    return Row.read(WORKFLOWS / f"{name}.yaml", **fields)


def without(row: Row, *options: str) -> Row:
    row = row.copy()
    for name in options:
        row.options.pop(name, None)
    return row


def as_model(row: Row, kind: str) -> Row:
    row = row.copy()
    row.config["task"]["model"]["class"] = kind
    return row


def same_close(row: Row) -> Row:
    """One network on the HIST paper's label. The other horizons start a day later, so they go, as does the backtest."""
    row = without(row, "horizons", "head_weights").using(n_seeds=1)
    row.handler["label"] = [SAME_CLOSE]
    return scores_only(row)


def moved(row: Row) -> Row:
    """Trained on the last seven years of Qlib's data that leave some to validate and test on."""
    row.config["task"]["dataset"]["kwargs"]["segments"] = MOVED
    first, last = MOVED["train"]
    row.handler.update(start_time=first, fit_start_time=first, fit_end_time=last)
    return scores_only(row)


def scores_only(row: Row) -> Row:
    task = row.config["task"]
    task["record"] = [record for record in task["record"] if record["class"] in ("SignalRecord", "SigAnaRecord")]
    return row
