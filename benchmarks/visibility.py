"""Sliding-window visibility graphs on one core, against pyrustygraph and ts2vg; then the size of a whole market's.

Each library gives every window of the same simulated series in its own format. Needs the ``bench`` extra.
"""

import os
import time

os.environ["RAYON_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
import rustygraph
from numpy.lib.stride_tricks import sliding_window_view
from ts2vg import NaturalVG

from qlib_ext.data.provider import Provider
from qlib_ext.data.visibility import adjacency, links, read_links

DAYS, STOCKS, PEER_STOCKS = 2500, 512, 16


def nanoseconds(work, windows, repeats=5):
    """CPU time a window. It adds up all threads, so more cores give no advantage."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / windows * 1e9


def compare(prices, window):
    series = prices.T[:PEER_STOCKS].astype(float, order="C")
    windows = np.concatenate([sliding_window_view(each, window) for each in series])
    ours = adjacency(links(prices, window)[:window, 0])
    assert (ours == NaturalVG().build(windows[0]).adjacency_matrix()).all()
    assert set(map(tuple, np.argwhere(np.triu(ours)))) == set(
        map(tuple, rustygraph.natural_visibility_edges(windows[0]))
    )

    own = nanoseconds(lambda: links(prices, window), STOCKS * (DAYS - window + 1))
    peers = {
        "pyrustygraph, batch of windows": lambda: rustygraph.natural_visibility_batch(windows),
        "pyrustygraph, sliding stream": lambda: [rustygraph.VisibilityStream(window=window).extend(s) for s in series],
        "ts2vg, window by window": lambda: [NaturalVG().build(each) for each in windows],
    }
    for name, work in peers.items():
        theirs = nanoseconds(work, len(windows))
        print(f"{window:>6}{own:>10.1f}  {name:<32}{theirs:>10,.0f}{theirs / own:>13.0f}")


def main():
    steps = np.random.default_rng(0).normal(0, 0.02, (DAYS, STOCKS))
    prices = (10 * np.exp(steps.cumsum(0))).astype(np.float32)
    print(f"{'Window':>6}{'Ours, ns':>10}  {'Peer':<32}{'ns':>10}{'Peer / ours':>13}")
    for window in (20, 60):
        compare(prices, window)

    provider = Provider()
    stocks = pd.Index(provider.spans("all")["stock"].unique())
    print(f"\n{provider.root}: six series of {len(stocks):,} symbols over {len(provider.calendar):,} days")
    for window in (20, 64):
        start = time.perf_counter()
        size = read_links(provider, stocks, provider.calendar, window).nbytes
        print(f"{window}-day graphs: {size / 1e9:.2f} GB, read and built in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
