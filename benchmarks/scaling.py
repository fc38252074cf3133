"""FactorGCL's scoring time and memory by number of stocks, on simulated markets. Each size has a process of its own.

python benchmarks/scaling.py
"""

import multiprocessing
import tempfile
import time
from pathlib import Path

from qlib_ext.data.simulate import simulate

SIZES = (500, 1000, 2500, 5000)
SEGMENTS = {"train": ("2016-10-01", "2016-12-31"), "test": ("2017-01-01", "2017-12-31")}


def megabytes(field):
    return next(int(line.split()[1]) for line in Path("/proc/self/status").open() if line.startswith(field)) / 1024


def measure(root):
    import qlib
    from qlib.data.dataset import DatasetH

    from qlib_ext.handlers import ConceptAlpha360
    from qlib_ext.models import FactorGCL

    qlib.init(provider_uri=root, logging_level="ERROR")
    options = {"start_time": "2016-10-01", "infer_processors": [], "learn_processors": [], "init_data": False}
    dataset = DatasetH(ConceptAlpha360("all", **options), SEGMENTS)
    model = FactorGCL(n_epochs=1, epoch_steps=1, checkpoint_dir=None, GPU=-1)
    model.fit(dataset)
    Path("/proc/self/clear_refs").write_text("5")  # restarts the count of peak memory
    before, start = megabytes("VmRSS"), time.perf_counter()
    scores = model.predict(dataset)
    return len(scores), time.perf_counter() - start, megabytes("VmHWM") - before


if __name__ == "__main__":
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
            simulate(Path(folder, "data"), stocks=size, start="2016-01-01", end="2017-12-31", seed=0)
            rows, seconds, memory = pool.apply(measure, [f"{folder}/data"])
            pool.close()
            pool.join()
        print(
            f"{size:5} simulated stocks: {rows:9,} scores in {seconds:.2f} s and {memory:.0f} MB; "
            f"each takes {1e6 * seconds / rows:.1f} us and {2**20 * memory / rows:.0f} bytes"
        )
