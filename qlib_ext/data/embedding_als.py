"""A biased factorisation over every cell of a sparse matrix, at the cost of the cells that are not 0."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

PENALTY = 0.01  # a tenth of what one stock at a fund's legal limit adds to a singular value
SPARE = 16  # extra dimensions while iterating; without them the last few converge slowly
TOLERANCE = 1e-5
MAX_SWEEPS = 200


@dataclass(frozen=True)
class Factors:
    """``weights ~ mean + fund_bias[:, None] + stock_bias + funds @ stocks.T``, with the strongest dimension first."""

    mean: float
    fund_bias: np.ndarray
    stock_bias: np.ndarray
    funds: np.ndarray
    stocks: np.ndarray

    def objective(self, weights: sparse.csr_array) -> float:
        """The squared error over all cells, plus ``PENALTY`` times the squares of every parameter but ``mean``."""
        left = np.c_[self.funds, self.fund_bias + self.mean, np.ones(len(self.funds))]
        right = np.c_[self.stocks, np.ones(len(self.stocks)), self.stock_bias]
        error = weights.data @ weights.data - 2 * np.vdot(weights @ right, left)
        error += np.vdot(left.T @ left, right.T @ right)
        parameters = (self.fund_bias, self.stock_bias, self.funds, self.stocks)
        return float(error + PENALTY * sum(np.vdot(each, each) for each in parameters))

    def unheld(self) -> np.ndarray:
        """The vector that a stock gets if no fund holds it."""
        return _solve(sparse.csr_array((1, len(self.funds))), self.funds, self.mean + self.fund_bias)[0][0]


def factorise(weights: sparse.csr_array, dimensions: int) -> Factors:
    """Minimise ``Factors.objective`` by alternating least squares. The same matrix gives the same factors."""
    funds, stocks = weights.shape
    # With the other parameters penalised, the biases sum to 0 at the optimum, and this is the best mean.
    mean, transposed = weights.sum() / (funds * stocks), weights.T.tocsr()

    def sweep(vectors: np.ndarray, bias: np.ndarray) -> Factors:
        fund_vectors, fund_bias = _solve(weights, vectors, mean + bias)
        vectors, bias = _solve(transposed, fund_vectors, mean + fund_bias)
        return Factors(mean, fund_bias, bias, fund_vectors, vectors)

    start = transposed @ np.random.default_rng(0).standard_normal((funds, dimensions + SPARE))
    vectors, bias, kept = start - start.mean(axis=0), transposed.sum(axis=1) / funds - mean, 0.0
    for _ in range(MAX_SWEEPS):
        factors = sweep(vectors, bias)
        (vectors, strengths), bias = _balanced(factors), factors.stock_bias
        # The objective falls by the sum of the squared strengths.
        before, kept = kept, strengths[:dimensions] @ strengths[:dimensions]
        if abs(kept - before) <= TOLERANCE * kept:
            break
    return sweep(vectors[:, :dimensions], bias)


def _solve(weights: sparse.csr_array, others: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's ridge regression of ``weights - offsets`` on ``others`` and a constant.

    Every row sees all cells, so they share one Gram matrix, and the zeros never have to be visited.
    """
    design = np.c_[others, np.ones(len(others))]
    inverse = np.linalg.inv(design.T @ design + PENALTY * np.eye(design.shape[1]))
    solved = (weights @ design - offsets @ design) @ inverse
    return solved[:, :-1], solved[:, -1]


def _balanced(factors: Factors) -> tuple[np.ndarray, np.ndarray]:
    """The stocks' side of the same product at the least penalty, and its singular values, largest first.

    Plain sweeps take hundreds of steps to even out the two sides' scales.
    """
    values, axes = np.linalg.eigh(factors.funds.T @ factors.funds)
    scaled = factors.stocks @ (axes * np.sqrt(values.clip(0)))
    squares, axes = np.linalg.eigh(scaled.T @ scaled)
    strengths = np.sqrt(squares[::-1].clip(1e-12))
    return scaled @ (axes[:, ::-1] / np.sqrt(strengths)), strengths
