"""Our handlers, trainer and whole run beside stock Qlib's, on the benchmark protocol. It takes about ten minutes.

    python benchmarks/hist.py [qlib] [handlers] [training] [qrun]

Each part runs in a process of its own. Run it on an idle machine, with Qlib's official China data as the provider.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import qlib
import qlib_hist
import torch
from qlib.data.dataset import DatasetH
from qlib.utils import init_instance_by_config
from ruamel.yaml import YAML
from torch.utils.flop_counter import FlopCounterMode

from qlib_ext.handlers import Alpha360
from qlib_ext.models import HIST
from qlib_ext.models.inputs.samples import scoring_samples, training_samples
from qlib_ext.training.loop import Trainer
from qlib_ext.training.options import TrainingOptions
from qlib_ext.training.step import Step

WORKFLOW = Path(__file__).resolve().parents[1] / "workflows" / "hist_csi300.yaml"
TASK = YAML(typ="safe").load(WORKFLOW)["task"]
KEPT = Path(tempfile.gettempdir(), "qlib_ext-benchmark")  # so that parts can be run one at a time
EPOCHS = 2


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def benchmark_dataset():
    return DatasetH(Alpha360(**qlib_hist.HANDLER), qlib_hist.SEGMENTS)


def workflow_dataset():
    return init_instance_by_config(TASK["dataset"])


def prepared(make, options):
    """The handler built, and everything loaded that the first training step and the first validation need."""
    dataset = make()
    train, inputs = training_samples(dataset, options, True, True)
    return train, scoring_samples(dataset, "valid", options, inputs, True), inputs


def peer():
    return qlib_hist.measure(KEPT / "frame.pkl")


def handlers():
    qlib.init(region="cn", logging_level="WARNING")
    shared = TrainingOptions(**HIST(**TASK["model"]["kwargs"]).training)
    prepared(workflow_dataset, shared)  # compiles the kernels if this is their first use
    figures = {
        "ready_window_s": timed(lambda: prepared(benchmark_dataset, TrainingOptions(history="window")))[1],
        "ready_shared_s": timed(lambda: prepared(workflow_dataset, shared))[1],
    }
    frame, figures["frame_s"] = timed(lambda: Alpha360(**qlib_hist.HANDLER).fetch(col_set="__raw", data_key="learn"))
    theirs = pd.read_pickle(KEPT / "frame.pkl")
    assert frame.index.equals(theirs.index) and frame.columns.equals(theirs.columns)
    return figures | {"frame_difference": max(float(np.abs(frame[c] - theirs[c]).max(skipna=False)) for c in frame)}


def matmul_peak(dtype):
    """FLOP a second of the best of a few large products."""
    x = torch.randn(2048, 2048, dtype=dtype)
    return 2 * len(x) ** 3 / min(timed(lambda: x @ x)[1] for _ in range(8))


def rate(make, **kwargs):
    """Scored stock-days a second over whole epochs, validation included; padding and warm-up days do not count.

    Also the share of the CPU's peak, in the same precision, that the steps' matrix products make up over that time.
    """
    model = HIST(**kwargs | {"n_seeds": 1, "checkpoint_dir": None})
    options = TrainingOptions(**model.training)
    train, valid, inputs = prepared(make, options)
    trainer = Trainer(lambda: model._build(inputs), "", train, valid, options)
    plans = trainer.schedule.epoch(np.random.default_rng(0)).to(trainer.device)
    rows = sum(trainer.feed(plan, trainer.schedule.days).present.sum().item() for plan in plans)
    step = Step(model._build(inputs).to(trainer.device), trainer.feed, trainer.targets, trainer.schedule.days, options)
    with FlopCounterMode(display=False) as counter:
        step(plans[0])
    seconds = timed(lambda: trainer.fit(lambda *_: None))[1] / options.n_epochs
    peak = matmul_peak(torch.bfloat16 if step.half else torch.float32)
    return rows / seconds, f"{counter.get_total_flops() * len(plans) / seconds / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"


def training():
    qlib.init(region="cn", logging_level="WARNING")
    shared = TASK["model"]["kwargs"] | {"n_epochs": EPOCHS}
    rates = {
        "shared": rate(workflow_dataset, **shared),
        "shared_float32": rate(workflow_dataset, **shared | {"precision": "float32"}),
        "window": rate(benchmark_dataset, history="window", n_epochs=1),
    }
    figures = {"device": torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"}
    for name, (per_second, share) in rates.items():
        figures |= {f"{name}_per_s": per_second, f"{name}_share_of_cpu_peak": share}
    return figures


def qrun():
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.Popen([Path(sys.executable).with_name("qrun"), WORKFLOW], cwd=folder)
        (_, status, usage), seconds = timed(lambda: os.wait4(run.pid, 0))
    assert status == 0
    return {"run_s": seconds, "run_peak_gb": usage.ru_maxrss / 2**20}


PARTS = {"qlib": peer, "handlers": handlers, "training": training, "qrun": qrun}
ROWS = [
    ("Handler ready, Alpha360 windows (s)", "ready_window_s", "load_s"),
    ("Handler ready, hist_csi300.yaml (s)", "ready_shared_s", "load_s"),
    ("Processed Alpha360 DataFrame (s)", "frame_s", "load_s"),
    ("Shared history (stock-days/s)", "shared_per_s", "stock_days_per_s"),
    ("Shared history, float32 (stock-days/s)", "shared_float32_per_s", "stock_days_per_s"),
    ("Windows (stock-days/s)", "window_per_s", "stock_days_per_s"),
    ("Whole run (s)", "run_s", "shortest_run_s"),
    ("Peak memory (GB)", "run_peak_gb", "peak_gb"),
]

if __name__ == "__main__":
    KEPT.mkdir(exist_ok=True)
    for name in sys.argv[1:] or PARTS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            (KEPT / f"{name}.json").write_text(json.dumps(process.submit(PARTS[name]).result()))
    figures = {key: value for path in KEPT.glob("*.json") for key, value in json.loads(path.read_text()).items()}
    print(f"{'':42}{'ours':>12}{'Qlib':>12}{'ratio':>8}")
    for title, ours, theirs in ROWS:
        if ours in figures and theirs in figures:
            ratio = (figures[ours] / figures[theirs]) ** (1 if ours.endswith("per_s") else -1)
            print(f"{title:42}{figures[ours]:12,.1f}{figures[theirs]:12,.1f}{ratio:7.1f}x")
    print({key: value for key, value in figures.items() if all(key not in row for row in ROWS)})
