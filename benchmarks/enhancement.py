"""Time EnhancementRecord on the whole market against stock Qlib's one TopK backtest, and measure its memory.

    python benchmarks/enhancement.py [pred.pkl]

Without a file, ours trades a 20-day reversal on all stocks. Qlib always runs its benchmark protocol on CSI300.
It needs index weights, industries and shares.
"""

import os
import resource
import sys
import time

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"

import numpy as np
import pandas as pd
from backtest import END, START, reversal, scratch_store, time_record
from qlib.workflow import R
from qlib.workflow.record_temp import PortAnaRecord

from qlib_ext.data.panel import row_index, shift
from qlib_ext.data.provider import Provider
from qlib_ext.records import EnhancementRecord


def whole_market_reversal(provider):
    days, stocks = provider.days(START, END, before=20), pd.Index(provider.bins.stocks)
    close = provider.read(stocks, ["close"], days)["close"]
    scores = shift(close, 20) / close - 1
    return pd.DataFrame({"score": scores[np.isfinite(scores)]}, row_index(days, stocks, np.isfinite(scores)))


def time_enhancement(predictions, **options):
    """Seconds and CPU seconds from a saved pred.pkl to saved artifacts and metrics, and the number of rebalances."""
    recorder = R.get_exp(experiment_name="benchmark").create_recorder()
    recorder.id = recorder.client.create_run(recorder.experiment_id).info.run_id
    recorder.save_objects(**{"pred.pkl": predictions})
    started, cpu = time.perf_counter(), time.process_time()
    tables = EnhancementRecord(recorder, **options).generate()
    return time.perf_counter() - started, time.process_time() - cpu, len(tables["rebalances"])


def main():
    provider = Provider()
    predictions = pd.read_pickle(sys.argv[1]) if len(sys.argv) > 1 else whole_market_reversal(provider)
    with scratch_store(provider):
        ours = {
            "CSI300": time_enhancement(predictions),
            "CSI500": time_enhancement(predictions, benchmark="SH000905", tracking_error=0.05),
        }
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
        peer = time_record(PortAnaRecord, reversal(provider))[0]

    print(f"{len(predictions):,} predictions{', simulated data' if provider.simulated else ''}")
    print(f"{'':40}{'ours':>8}{'(CPU)':>8}{'Qlib TopK':>11}{'ratio':>8}")
    for name, (seconds, cpu, count) in ours.items():
        work = f"{name}: risk model and {count} rebalances"
        print(f"{work:40}{seconds:>7.1f}s{cpu:>7.1f}s{peer:>10.1f}s{peer / seconds:>7.1f}x")
    print(f"Peak memory of ours, with Qlib's imports: {peak:.2f} GB")


if __name__ == "__main__":
    main()
