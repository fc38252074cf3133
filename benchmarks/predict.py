"""``qlib-ext predict`` for CSI300 on the default provider's last day, against Qlib's ``PredUpdater``.

Every timing is of a new process. The models have their workflows' sizes, but are fitted for a few steps only.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from qlib.model.trainer import task_train

from qlib_ext.data.provider import Provider
from qlib_ext.experiments.workflow import init_qlib, load_workflow

WORKFLOWS = Path(__file__).resolve().parents[1] / "workflows"
COMMAND = str(Path(sys.executable).with_name("qlib-ext"))
UPDATER = """
import sys, qlib
from qlib.workflow import R
from qlib.workflow.online.update import PredUpdater
manager = {"class": "MLflowExpManager", "module_path": "qlib.workflow.expm"}
qlib.init(exp_manager=manager | {"kwargs": {"uri": "sqlite:///mlflow.db", "default_exp_name": "benchmark"}})
recorder = R.get_recorder(recorder_id=sys.argv[1], experiment_name="benchmark")
assert PredUpdater(recorder, from_date=sys.argv[2]).update(write=False, ret_new=True) is not None
"""


def seconds(command, repeats):
    """The least time on the clock, and the least CPU time."""
    times = []
    for _ in range(repeats):
        start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, capture_output=True)
        times.append((time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used))
    return [min(column) for column in zip(*times, strict=True)]


def saved_run(provider, workflow, model, handler):
    """Fitted on a few stocks and days, then pointed at CSI300."""
    config, days = load_workflow(WORKFLOWS / f"{workflow}.yaml"), provider.calendar[-100:]
    task = config["task"]
    dataset, members = task["dataset"]["kwargs"], provider.spans("csi300")
    dataset["segments"] = {"train": (days[0], days[70]), "test": (days[80], days[85])}
    dataset["handler"] |= handler
    dataset["handler"]["kwargs"].pop("train_instruments", None)
    dataset["handler"]["kwargs"] |= {"instruments": list(members["stock"][members["end"] >= days[-1]][:8])}
    dataset["handler"]["kwargs"] |= {"start_time": days[0], "end_time": days[85]}
    task["model"]["kwargs"] |= model
    task["record"] = task["record"][:1]
    init_qlib(config)
    recorder = task_train(task, "benchmark")
    saved = recorder.load_object("dataset")
    saved.handler.instruments = "csi300"
    recorder.save_objects(dataset=saved)
    return recorder.id


def main():
    provider = Provider()
    alpha158 = {"class": "Alpha158", "module_path": "qlib.contrib.data.handler"}
    hist = saved_run(provider, "hist_csi300", {"n_epochs": 1, "epoch_steps": 1}, {})
    lightgbm = saved_run(provider, "lightgbm_csi300", {"num_boost_round": 2, "early_stopping_rounds": 0}, alpha158)
    held = provider.spans("csi300").sort_values("end")["stock"][-50:]
    Path("held.csv").write_text("stock,shares\n" + "".join(f"{stock},1000\n" for stock in held))
    day = f"{provider.calendar[-1]:%Y-%m-%d}"
    imports = seconds([sys.executable, "-c", "import qlib, torch"], 2)
    peers = {run: seconds([sys.executable, "-c", UPDATER, run, day], 1) for run in (hist, lightgbm)}
    print(f"\n{provider.root}, {day}. Importing qlib and torch takes {imports[0]:.2f} s ({imports[1]:.2f} s of CPU).")
    print(f"{'':<30}{'Ours, s':>9}{'CPU s':>7}{'Beyond imports':>16}{'PredUpdater, s':>16}{'CPU s':>7}{'Ratio':>7}")
    for name, run, options in (
        ("HIST", hist, []),
        ("HIST, with orders", hist, ["--holdings", "held.csv", "--cash", "1000000"]),
        ("LightGBM on Qlib's Alpha158", lightgbm, []),
    ):
        (ours, cpu), (peer, peer_cpu) = seconds([COMMAND, "predict", run, *options], 2), peers[run]
        own = f"{name:<30}{ours:>9.2f}{cpu:>7.2f}{ours - imports[0]:>16.2f}"
        print(f"{own}{peer:>16.2f}{peer_cpu:>7.2f}{peer / ours:>7.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
