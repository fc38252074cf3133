"""Time and peak memory of the main features on markets of six sizes, through Python, qrun and the command line.

    python benchmarks/matrix.py [MARKET ...] [--keep FOLDER] [--workflow NAME] [--full] [--peer] [--no-cold]

csi100, csi300 and all are markets of the default provider, from 2008. 2000, 4000 and 8000 are SIMULATED markets of so
many stocks, from 2001. Each is scored whole: an index by HIST, the others by FactorGCL, since HIST's hidden module
compares every pair of stocks. Fits read every training day but stop after a few steps, so that all else shows.
It needs Linux, and an idle machine.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from ruamel.yaml import YAML

WORKFLOWS = Path(__file__).resolve().parents[1] / "workflows"
INDICES, SIMULATED = ("csi100", "csi300"), ("2000", "4000", "8000")
MARKETS = (*INDICES, "all", *SIMULATED)
FIRST_SIMULATED, LAST_SIMULATED = "2001-01-01", "2020-09-30"
STEPS = 10
FEW_STEPS = {"n_epochs": 1, "epoch_steps": STEPS, "n_seeds": 1, "checkpoint_dir": None}
SHORT = {"valid": ["2016-09-01", "2016-11-30"], "test": ["2019-08-01", "2020-08-01"]}
# Alpha360's DataFrame is timed on one year, which fits in memory on every market.
YEAR = {"train": ("2016-01-01", "2016-09-30"), "test": ("2016-10-01", "2016-12-31")}


class Laps(dict):
    """Seconds and peak GB of this process's stages. Each runs from the end of the one before."""

    def start(self):
        Path("/proc/self/clear_refs").write_text("5")  # restarts the count of peak memory
        self.started = time.perf_counter()

    def end(self, stage):
        peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
        self[stage] = time.perf_counter() - self.started, int(peak.split()[1]) * 1024 / 1e9
        self.start()

    def fit_and_score(self, model, dataset, what):
        from qlib_ext.training.loop import Trainer

        def training(*args, fit=Trainer.fit, **kwargs):
            self.end(f"{what}: ready to train")
            return fit(*args, **kwargs)

        with mock.patch.object(Trainer, "fit", training):
            model.fit(dataset)
        self.end(f"{what}: {STEPS} steps")
        model.predict(dataset)
        self.end(f"{what}: scoring the test segment")


def shortened(name, market, full):
    """A shipped workflow on this market."""
    config = YAML(typ="safe").load(WORKFLOWS / f"{name}.yaml")
    task = config["task"]
    task["model"]["kwargs"] |= FEW_STEPS
    dataset = task["dataset"]["kwargs"]
    handler, segments = dataset["handler"]["kwargs"], dataset["segments"]
    handler["instruments"] = market if market in INDICES else "all"
    if market in SIMULATED:
        handler["start_time"] = handler["fit_start_time"] = segments["train"][0] = FIRST_SIMULATED
    if not full:
        segments |= SHORT
        for record in task["record"]:
            if backtest := record.get("kwargs", {}).get("config", {}).get("backtest"):
                backtest["start_time"], backtest["end_time"] = SHORT["test"]
    return config


def in_python(task, market, peer):
    import qlib
    import qlib_hist
    import torch
    from qlib.data.dataset import DatasetH
    from qlib.utils import init_instance_by_config

    from qlib_ext.handlers import Alpha360
    from qlib_ext.models import HIST

    qlib.init(region="cn", logging_level="ERROR")
    torch.optim.AdamW([torch.zeros(1)])  # the first optimiser imports much of torch
    model, laps = init_instance_by_config(task["model"]), Laps()
    del task["dataset"]["kwargs"]["segments"]["valid"]
    laps.start()
    laps.fit_and_score(model, init_instance_by_config(task["dataset"]), "The workflow")

    start, end = YEAR["train"][0], YEAR["test"][1]
    options = qlib_hist.HANDLER | {"start_time": start, "fit_start_time": start, "end_time": end}
    options |= {"fit_end_time": YEAR["train"][1], "instruments": market if market in INDICES else "all"}
    for name, kind in [("Our Alpha360", Alpha360), ("Qlib's Alpha360", qlib_hist.Alpha360)][: 1 + peer]:
        laps.start()
        handler = kind(**options)
        handler.fetch(col_set=handler.CS_RAW, data_key=handler.DK_L)
        laps.end(f"{name}: a year's processed DataFrame")
        if market in INDICES:
            laps.fit_and_score(HIST(history="window", **FEW_STEPS), DatasetH(handler, YEAR), f"{name}, HIST on windows")
    return dict(laps)


def command(folder, program, *words):
    """Seconds and peak GB of a new process."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        child = subprocess.Popen([Path(sys.executable).with_name(program), *words], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{program} {' '.join(words)} failed:\n{log.read()}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def qrun(folder, config):
    """In a new folder, so on a new store."""
    folder.mkdir()
    YAML(typ="safe").dump(config, folder / "workflow.yaml")
    return command(folder, "qrun", "workflow.yaml")


def measure(market, given, scratch):
    """Yields each stage with its figures."""
    config = shortened(given.workflow or ("hist_csi300" if market in INDICES else "factorgcl_all"), market, given.full)
    if market == "csi300" and not given.no_cold:
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(scratch / "kernels")):
            yield "qrun, first use after installing", qrun(scratch / "cold", config)
    yield "qrun, with records", qrun(scratch / market, config)
    for words in ("predict", "report", "data check"):
        yield f"qlib-ext {words}", command(scratch / market, "qlib-ext", *words.split())
    peer = given.peer and market in INDICES
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield from process.submit(in_python, config["task"], market, peer).result().items()


def simulated(stocks, folder):
    """The environment that names such a market, which is written to ``folder`` unless it is there."""
    root = folder.resolve() / stocks
    if not root.exists():
        words = "--stocks", stocks, "--start", FIRST_SIMULATED, "--end", LAST_SIMULATED
        command(".", "qlib-ext", "data", "simulate", str(root), *words)
    return {"QLIB_PROVIDER_URI": str(root), "QLIB_EXT_SIDE_URI": str(root / "side")}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("markets", nargs="*", metavar="MARKET", default=MARKETS, help="Default: all six.")
    parser.add_argument("--keep", type=Path, help="A folder that keeps the simulated markets between calls.")
    parser.add_argument("--workflow", help="A shipped workflow to run on every market, such as vgcnn20_all.")
    parser.add_argument("--full", action="store_true", help="Validate and test on all days, not a quarter and a year.")
    parser.add_argument("--peer", action="store_true", help="On an index, time Qlib's Alpha360 too. It takes minutes.")
    parser.add_argument("--no-cold", action="store_true", help="Leave out the run that compiles the kernels anew.")
    given = parser.parse_args()
    if unknown := set(given.markets) - set(MARKETS):
        parser.error(f"{', '.join(unknown)}: choose markets from {', '.join(MARKETS)}")

    titles = {market: f"{market}, SIMULATED" if market in SIMULATED else market for market in given.markets}
    cells = {}
    with tempfile.TemporaryDirectory() as scratch:
        for market, title in titles.items():
            environment = simulated(market, given.keep or Path(scratch)) if market in SIMULATED else {}
            with mock.patch.dict(os.environ, environment, MLFLOW_DISABLE_TELEMETRY="true", TQDM_DISABLE="1"):
                for stage, (seconds, peak) in measure(market, given, Path(scratch)):
                    cells.setdefault(stage, {})[market] = f"{seconds:.2f} s, {peak:.1f} GB"
                    print(f"{title}: {stage}: {cells[stage][market]}", file=sys.stderr)
    print(f"| Work | {' | '.join(titles.values())} |\n{'|---' * (len(titles) + 1)}|")
    for stage, row in cells.items():
        print(f"| {stage} | {' | '.join(row.get(market, '') for market in titles)} |")


if __name__ == "__main__":
    main()
