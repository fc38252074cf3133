"""Time FastPortAnaRecord against Qlib's PortAnaRecord on the benchmark protocol, and compare their accounts.

    python benchmarks/backtest.py [pred.pkl]

Without a file, the signal is a five-day reversal on CSI300.
"""

import contextlib
import io
import os
import statistics
import sys
import tempfile
import time
from unittest import mock

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"

import numpy as np
import pandas as pd
import qlib
import qlib.backtest
from qlib.workflow import R
from qlib.workflow.record_temp import PortAnaRecord

from qlib_ext.data.panel import row_index, shift
from qlib_ext.data.provider import Provider, membership
from qlib_ext.portfolio.options import TopK
from qlib_ext.portfolio.simulator import Simulator
from qlib_ext.records import FastPortAnaRecord

START, END = "2017-01-01", "2020-08-01"
CONFIG = {
    "strategy": {
        "class": "TopkDropoutStrategy",
        "module_path": "qlib.contrib.strategy",
        "kwargs": {"signal": "<PRED>", "topk": 50, "n_drop": 5},
    },
    "backtest": {
        "start_time": START,
        "end_time": END,
        "account": 100_000_000,
        "benchmark": "SH000300",
        "exchange_kwargs": {
            "limit_threshold": 0.095,
            "deal_price": "close",
            "open_cost": 0.0005,
            "close_cost": 0.0015,
            "min_cost": 5,
        },
    },
}


def reversal(provider):
    days, spans = provider.days(START, END, before=5), provider.spans("csi300")
    stocks = pd.Index(sorted(set(spans["stock"])))
    close, rows = provider.read(stocks, ["close"], days)["close"], membership(spans, days, stocks)
    # With tied or missing scores Qlib's own result changes from run to run.
    scores = np.nan_to_num(shift(close, 5) / close - 1) + np.random.default_rng(0).normal(0, 1e-6, close.shape)
    return pd.DataFrame({"score": scores[rows]}, row_index(days, stocks, rows))


def time_record(record, predictions):
    """Seconds from a saved pred.pkl to saved artifacts and metrics, and the daily account values."""
    recorder = R.get_exp(experiment_name="benchmark").create_recorder()
    recorder.id = recorder.client.create_run(recorder.experiment_id).info.run_id
    recorder.save_objects(**{"pred.pkl": predictions, "label.pkl": None})
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        started = time.perf_counter()
        artifacts = record(recorder, CONFIG).generate()
        return time.perf_counter() - started, artifacts["report_normal_1day.pkl"]["account"]


def timed(function, seconds):
    def wrapper(*args):
        started = time.perf_counter()
        result = function(*args)
        seconds.append(time.perf_counter() - started)
        return result

    return wrapper


@contextlib.contextmanager
def scratch_store(provider):
    """Qlib on the provider, with runs and working files in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        store = {"uri": f"sqlite:///{folder}/mlflow.db", "default_exp_name": "benchmark"}
        manager = {"class": "MLflowExpManager", "module_path": "qlib.workflow.expm", "kwargs": store}
        qlib.init(provider_uri=str(provider.root), region="cn", logging_level="ERROR", exp_manager=manager)
        yield


def main():
    provider = Provider()
    predictions = pd.read_pickle(sys.argv[1]) if len(sys.argv) > 1 else reversal(provider)
    with scratch_store(provider):
        loop = []
        with mock.patch("qlib.backtest.backtest_loop", timed(qlib.backtest.backtest_loop, loop)):
            peer, expected = time_record(PortAnaRecord, predictions)
        time_record(FastPortAnaRecord, predictions)  # compiles the kernel, or loads it
        seconds, accounts = zip(*(time_record(FastPortAnaRecord, predictions) for _ in range(3)), strict=True)

    simulator, settings = Simulator(provider, predictions, START, END), []
    simulator.run()
    for topk in (30, 50, 70):
        for n_drop in (3, 5, 7):
            timed(simulator.run, settings)(TopK(topk, n_drop))

    print(f"{len(expected)} days, {len(predictions):,} predictions{', simulated data' if provider.simulated else ''}")
    print(f"{'':36}{'ours':>10}{'Qlib':>10}{'ratio':>8}")
    for work, ours, theirs in (
        ("Record, loading and saving included", statistics.median(seconds), peer),
        ("A further setting on loaded quotes", statistics.median(settings), loop[0]),
    ):
        print(f"{work:36}{ours:>9.4f}s{theirs:>9.2f}s{theirs / ours:>7.0f}x")
    print(f"Largest difference in daily account value: {(accounts[0] - expected).abs().max(skipna=False):.2g} yuan")


if __name__ == "__main__":
    main()
