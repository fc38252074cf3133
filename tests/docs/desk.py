"""What the manual takes a reader to have: a market, the workflows, finished runs and some files. All are tiny."""

import datetime
from pathlib import Path

from ruamel.yaml import YAML

from qlib_ext.data.provider import Provider
from qlib_ext.data.side import SideStore
from qlib_ext.data.simulate import simulate
from tests.docs.pages import ROOT

TINY = {"n_epochs": 1, "epoch_steps": 2, "n_seeds": 1, "GPU": -1}
SEGMENTS = {
    "train": [datetime.date(2019, 1, 1), datetime.date(2019, 6, 30)],
    "valid": [datetime.date(2019, 7, 1), datetime.date(2019, 12, 31)],
    "test": [datetime.date(2020, 1, 1), datetime.date(2020, 8, 1)],
}
VENDOR_FILES = {
    "csi300_weights.csv": "index-weights",
    "StockClassifyUse_stock.xls": "industry",
    "concept_detail.csv": "concepts",
    "shares.csv": "shares",
    "splits.csv": "splits",
    "fund_portfolio.csv": "holdings",
    "more_holdings.xlsx": "holdings",
}


def shortened(config):
    """The workflow on a few months, with a tiny fit."""
    task, (first, fitted), (start, last) = config["task"], SEGMENTS["train"], SEGMENTS["test"]
    dataset = task["dataset"]["kwargs"]
    dataset["segments"] = SEGMENTS
    dataset["handler"]["kwargs"] |= {"start_time": first, "end_time": last}
    dataset["handler"]["kwargs"] |= {"fit_start_time": first, "fit_end_time": fitted}
    task["model"]["kwargs"] |= {"num_boost_round": 2} if task["model"]["class"] == "LGBModel" else TINY
    for record in task["record"]:
        if "config" in record.get("kwargs", {}):
            record["kwargs"]["config"]["backtest"] |= {"start_time": start, "end_time": last}
    return config


def furnish(folder: Path, market: Path) -> None:
    """Write the market, and into ``folder`` all the files."""
    truth = simulate(market, stocks=60, start="2007-01-01", end="2023-06-30")
    scores = truth.oracle.loc["2017":"2020-07"].rename_axis(columns="instrument").stack().rename("score")
    scores.to_frame().to_pickle(folder / "pred.pkl")
    scores.loc["2020"].to_csv(folder / "scores.csv")
    held = Provider(market).spans("csi300").sort_values("end")["stock"].iloc[-1]
    (folder / "held.xls").write_text(f"stock\tshares\n{held}\t1000\n")
    for name, kind in VENDOR_FILES.items():
        rows = SideStore(market).timeline(kind).rows.drop(columns=["source", "until"], errors="ignore")
        rows = rows.rename(columns={"known": "announced" if kind == "holdings" else "date"})
        (rows.drop(columns="date") if kind == "concepts" else rows).to_csv(folder / name, index=False)

    (folder / "workflows").mkdir()
    yaml = YAML(typ="safe")
    for source in (ROOT / "workflows").glob("*.yaml"):
        config = shortened(yaml.load(source))
        # The two slowest records run in their own pages' examples.
        records = config["task"]["record"]
        records[:] = [each for each in records if each["class"] not in ("FactorRecord", "ReportRecord")]
        for place in (folder, folder / "workflows"):
            yaml.dump(config, place / source.name)
