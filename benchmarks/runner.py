"""What the task runner adds to fits of one minute, on local processes and on Ray.

    python benchmarks/runner.py [--seconds 60] [--tasks 2]

Each fit keeps a core busy for that much CPU time. Both sweeps run at once, with one worker each, so two cores must be
free. A sweep's time is the whole command's: imports, Ray's start and end, the store, the ranking and the page. The peer
is ``qrun`` once for each fit; its time beyond the fit is measured on a fit of no length. The market is simulated.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from qlib.model.base import Model

MONTHS = {"train": 1, "valid": 4, "test": 7}


class Busy(Model):
    def __init__(self, seconds, seed=0):
        self.seconds, self.seed = seconds, seed

    def fit(self, dataset):
        end = time.process_time() + self.seconds
        while time.process_time() < end:
            sum(range(100_000))

    def predict(self, dataset):
        return dataset.prepare("test", "feature")[f"CLOSE{self.seed % 59 + 1}"]


def workflow(data, seconds):
    from qlib_ext.experiments.workflow import manager

    options = {"instruments": "all", "start_time": "2016-01-01", "end_time": "2016-12-31", "infer_processors": []}
    dataset = {
        "handler": {"class": "Alpha360", "module_path": "qlib_ext.handlers", "kwargs": options},
        "segments": {name: [f"2016-{month:02}-01", f"2016-{month + 2:02}-28"] for name, month in MONTHS.items()},
    }
    return {
        "qlib_init": {"provider_uri": str(data), "region": "cn", "logging_level": "WARNING", "exp_manager": manager()},
        "task": {
            "model": {"class": "Busy", "module_path": str(Path(__file__).resolve()), "kwargs": {"seconds": seconds}},
            "dataset": {"class": "DatasetH", "module_path": "qlib.data.dataset", "kwargs": dataset},
            "record": [{"class": "SignalRecord", "module_path": "qlib.workflow.record_temp"}],
        },
    }


def timed(root, name, seconds, program, *words):
    """The seconds that a command takes in a folder of its own, whose store exists already."""
    from ruamel.yaml import YAML

    (folder := root / name).mkdir()
    shutil.copy(root / "mlflow.db", folder)
    YAML(typ="safe").dump(workflow(root / "data", seconds), folder / "workflow.yaml")
    command, started = [Path(sys.executable).with_name(program), *words, "workflow.yaml"], time.perf_counter()
    if (run := subprocess.run(command, cwd=folder, capture_output=True, text=True)).returncode:
        sys.exit(run.stderr)
    return time.perf_counter() - started


def main():
    from mlflow import MlflowClient

    from qlib_ext.data.simulate import simulate

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--tasks", type=int, default=2)
    given = parser.parse_args()
    fits = given.seconds * given.tasks
    sweep = ["sweep", "--seeds", ",".join(map(str, range(given.tasks))), "--workers", "1", "--cpus", "1"]
    engines = {"local processes": sweep, "Ray, started for the job": [*sweep, "--ray"]}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as threads:
        root = Path(scratch)
        simulate(root / "data", stocks=120, start="2015-01-01", end="2016-12-31", seed=0)
        MlflowClient(f"sqlite:///{root}/mlflow.db").search_experiments()
        peer = fits + given.tasks * timed(root, "qrun", 0, "qrun")
        times = threads.map(lambda name: timed(root, name, given.seconds, "qlib-ext", *engines[name]), engines)
        rows = {"qrun for each fit": peer} | dict(zip(engines, times, strict=True))
    print(f"{given.tasks} fits of {given.seconds:g} s\n{'':26}{'seconds':>9}{'over the fits':>15}{'ratio to qrun':>15}")
    for name, seconds in rows.items():
        print(f"{name:26}{seconds:9.1f}{seconds / fits - 1:15.1%}{seconds / peer:15.3f}")


if __name__ == "__main__":
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    main()
