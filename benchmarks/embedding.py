"""Embeddings from the imported holdings: the factorisation beside dense gradient descent, neighbours and stability.

With no holdings in the side store, it runs on a simulated market.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from qlib_ext.data.embedding import DIMENSIONS, Holdings
from qlib_ext.data.embedding_als import PENALTY, factorise
from qlib_ext.data.embedding_chain import Chain
from qlib_ext.data.side import SideStore
from qlib_ext.data.simulate import simulate
from qlib_ext.report.embedding import neighbour_shares

CLOSE_ENOUGH = 1.001  # the peer may stop this far above our objective
PEER_SECONDS = 45


def gradient_descent(weights: sparse.csr_array, target: float) -> tuple[float, int, float]:
    """Seconds, steps and objective of Nesterov's descent on the dense matrix, in float32. Adam is slower here."""
    torch.manual_seed(0)
    dense, start = torch.from_numpy(weights.astype(np.float32).toarray()), time.perf_counter()
    # Each side's last two columns are its bias and a constant.
    sides = [torch.randn(size, DIMENSIONS + 2) * 0.003 for size in dense.shape]
    (funds, stocks), errors = sides, torch.empty_like(dense)
    funds[:, -2], funds[:, -1], stocks[:, -2], stocks[:, -1] = 0, 1, 1, 0
    dense -= dense.mean()
    optimiser = torch.optim.SGD(sides, lr=0.15, momentum=0.9, nesterov=True)
    for step in range(100_000):
        torch.addmm(dense, funds, stocks.T, beta=-1, out=errors)
        penalty = PENALTY * (funds.square().sum() + stocks.square().sum() - sum(dense.shape))
        objective = float(torch.linalg.vector_norm(errors, dim=1).square().sum() + penalty)
        if objective <= target or time.perf_counter() - start > PEER_SECONDS:
            return time.perf_counter() - start, step, objective
        funds.grad, stocks.grad = errors @ stocks + PENALTY * funds, errors.T @ funds + PENALTY * stocks
        funds.grad[:, -1] = stocks.grad[:, -2] = 0
        # A bias acts on a whole row or column, so it needs a step that is smaller by as much.
        funds.grad[:, -2] /= len(stocks)
        stocks.grad[:, -1] /= len(funds)
        optimiser.step()


def speed(holdings: Holdings) -> None:
    """On every fund's mean portfolio over all periods, share classes unmerged: larger than any one refit's matrix."""
    rows = holdings.rows.drop_duplicates(["fund", "period_end", "stock"])
    means = rows["weight"] / rows.groupby("fund")["period_end"].transform("nunique")
    weights = sparse.csr_array((means, (rows["fund"], rows["stock"])))
    start = time.perf_counter()
    factors = factorise(weights, DIMENSIONS)
    ours, objective = time.perf_counter() - start, factors.objective(weights)
    peer, steps, reached = gradient_descent(weights, objective * CLOSE_ENOUGH)
    print(f"{weights.shape[0]:,} funds x {weights.shape[1]:,} stocks, {weights.nnz:,} cells held")
    print(f"{'':<12}{'seconds':>9}{'objective':>11}")
    print(f"{'sparse ALS':<12}{ours:>9.3f}{objective:>11.3f}")
    print(f"{'dense GD':<12}{peer:>9.3f}{reached:>11.3f}  {steps} steps")
    print(
        f"{'ratio':<12}{peer / ours:>9.0f}{'' if reached <= objective * CLOSE_ENOUGH else '  or more: it timed out'}\n"
    )


def quality(holdings: Holdings, store: SideStore) -> None:
    """Stability is a stock's mean cosine with its own earlier vector. Fits a year apart share no report."""
    fits, industries, rows = Chain().through(holdings, holdings.refit_days[-1]).fits, store.timeline("industry"), {}
    for number, fit in enumerate(fits):
        rows[fit.day.date()] = row = {"stocks": len(fit.stocks)}
        if industries is not None:
            groups = industries.as_of(fit.day).set_index("stock")["industry"].reindex(fit.stocks).dropna()
            same, chance = neighbour_shares(fit.of(groups.index), groups).mean()
            row |= {"same industry": same, "chance": chance, "ratio": same / chance}
        for name, days in (("quarter", 85), ("year", 360)):
            if earlier := [each for each in fits[:number] if (fit.day - each.day).days >= days]:
                both = fit.stocks.intersection(earlier[-1].stocks)
                now, then = fit.of(both), earlier[-1].of(both)
                row[f"cosine, {name}"] = (now * then).sum(axis=1).mean()
                row["cosine, other stock"] = now.mean(axis=0) @ then.mean(axis=0)
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(pd.concat([table.tail(12), table.agg(["mean"])]).round(3).to_string())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store = SideStore()
        if store.filings() is None:
            print("SIMULATED")
            simulate(Path(folder, "data"), 3000, "2021-01-01", "2022-12-31")
            store = SideStore(folder=Path(folder, "data", "side"))
        holdings = Holdings(store)
        speed(holdings)
        quality(holdings, store)
