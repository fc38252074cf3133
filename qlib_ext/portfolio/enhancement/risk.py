"""Our own risk model, estimated from prices, market caps and industries as they were known on each day."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from qlib_ext.analysis.performance import DAYS_A_YEAR
from qlib_ext.analysis.prices import carried, positive
from qlib_ext.analysis.styles import MAX_MOVE, YEAR, Styles, standardise
from qlib_ext.analysis.universes import industries
from qlib_ext.data.panel import shift
from qlib_ext.data.provider import Provider
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.portfolio.benchmark import MIN_WEIGHT_COVERED
from qlib_ext.portfolio.enhancement.factors import UNCLASSIFIED, Exposures, Risk
from qlib_ext.portfolio.enhancement.options import MIN_HISTORY, RiskOptions

STYLES = ("size", "nonlinear_size", "liquidity", "beta", "residual_volatility", "momentum", "reversal")
SIZE_GROUPS = 10
MAX_SECOND_ORDER = 2.0
IMPORT_CAPS = (
    'Run "qlib-ext data import shares FILE" and, if the prices hide splits, "qlib-ext data import splits FILE".'
)
IMPORT_INDUSTRIES = 'Run "qlib-ext data import industry FILE".'

# Raw ``(day, stock)`` values by name, for the stocks and days given.
ExtraStyles = Callable[[pd.Index, pd.DatetimeIndex], Mapping[str, np.ndarray]]


class EstimatedModel:
    """A ``RiskModel``. A forecast reads a fixed window of days, so it does not depend on where ``days`` start."""

    def __init__(
        self,
        provider: Provider,
        stocks: pd.Index,
        days: pd.DatetimeIndex,
        options: RiskOptions,
        extra: ExtraStyles | None = None,
    ) -> None:
        self.options = options
        self._days = provider.days(days[0], days[-1], before=options.window)
        self._lead = len(self._days) - len(days)
        if (found := industries(provider, stocks, self._days)) is None:
            raise DataError(
                f"The risk model needs industries, and none are known by {_date(days[-1])}. {IMPORT_INDUSTRIES}"
            )
        numbers, names = found
        self.industries = pd.Index([*names, UNCLASSIFIED])
        self._industry = np.where(numbers < 0, len(names), numbers)

        close = provider.read(stocks, ["close"], provider.days(self._days[0], days[-1], before=YEAR))["close"]
        close = positive(close)
        # Not the files' ends, which tell a suspension from a delisting before anyone could.
        alive = np.isfinite(carried(close, YEAR))[-len(self._days) :]
        self._expose(
            Styles(provider, stocks, self._days), alive, _own_styles(provider, stocks, self._days, alive, extra)
        )
        self._regress((close / shift(close, 1) - 1)[-len(self._days) :])

    def exposures(self, day: int) -> Exposures:
        row = self._lead + day
        return Exposures(self._styles[row], self._industry[row], len(self.industries), self._weight[row])

    def factor_returns(self, day: int) -> np.ndarray:
        return self._factor_returns[self._lead + day]

    def risk(self, day: int, benchmark: np.ndarray) -> Risk:
        exposures, row = self.exposures(day), self._lead + day
        for what, known, remedy in (
            ("Market caps", exposures.weight > 0, IMPORT_CAPS),
            ("Industries", exposures.industry < len(self.industries) - 1, IMPORT_INDUSTRIES),
        ):
            if (share := benchmark @ known) < MIN_WEIGHT_COVERED:
                raise DataError(
                    f"{what} are known for {share:.0%} of the benchmark on {_date(self._days[row])}. {remedy}"
                )
        window = np.arange(max(row + 1 - self.options.window, 0), row + 1)
        window = window[self._usable[window]]
        if len(window) < MIN_HISTORY:
            raise DataError(
                f"By {_date(self._days[row])} prices, market caps and industries are known for {len(window)} days, and "
                f"the risk model needs {MIN_HISTORY}. Start later, or import earlier shares and industries."
            )
        factor, specific = (
            0.5 ** ((row - window) / half_life)
            for half_life in (self.options.factor_half_life, self.options.specific_half_life)
        )
        covariance = _covariance(self._factor_returns[window, 1:], factor)
        volatility = _specific(self._residuals[window], specific, exposures.weight, self.options.shrinkage)
        hidden = _hidden(self._residuals[window], factor, volatility, benchmark, self.options.hidden_factors)
        count = np.isfinite(self._factor_returns[window[-1], 1:]).sum() + len(hidden)
        scale = DAYS_A_YEAR**0.5 * (_second_order(count, factor) if self.options.second_order else 1)
        volatility *= DAYS_A_YEAR**0.5 * self.options.specific_scale
        return Risk(exposures, covariance * scale**2, volatility, hidden * scale)

    def _expose(self, styles: Styles, alive: np.ndarray, own: Mapping[str, np.ndarray]) -> None:
        if "size" not in styles.names:
            raise DataError(f"The risk model needs market caps, which cannot be known. {IMPORT_CAPS}")
        self.styles = pd.Index([*(name for name in STYLES if name in styles.names), *own])
        self._weight = np.empty(alive.shape, np.float32)
        self._styles = np.empty((len(alive), len(self.styles), alive.shape[1]), np.float32)
        for days in styles.stretches:
            raw = styles.on(days, alive[days]) | {name: values[days] for name, values in own.items()}
            self._weight[days] = np.nan_to_num(np.exp(raw["size"] / 2))
            for number, name in enumerate(self.styles):
                self._styles[days, number] = standardise(raw[name])
            del raw  # before the next stretch's are made

    def _regress(self, returns: np.ndarray) -> None:
        self._factor_returns = np.full((len(returns), 1 + len(self.styles) + len(self.industries)), np.nan)
        self._residuals = np.full_like(returns, np.nan)
        self._usable = np.zeros(len(returns), bool)
        for row in range(1, len(returns)):
            before = self.exposures(row - 1 - self._lead)
            self._factor_returns[row] = found = before.regress(returns[row])
            self._residuals[row] = returns[row].clip(-MAX_MOVE, MAX_MOVE) - before.explained(found)
            classified = before.weight @ (before.industry < len(self.industries) - 1)
            self._usable[row] = np.isfinite(found[0]) and 2 * classified > before.weight.sum()


def _own_styles(
    provider: Provider, stocks: pd.Index, days: pd.DatetimeIndex, alive: np.ndarray, extra: ExtraStyles | None
) -> dict[str, np.ndarray]:
    raw = {}
    for name, values in (extra(stocks, days) if extra else {}).items():
        if name in STYLES:
            raise ConfigError(f'The risk model already has a style "{name}". Give that exposure another name.')
        raw[name] = np.where(alive & np.isfinite(values), values, np.nan)
        if np.isnan(raw[name]).all():
            raise DataError(f'The exposure "{name}" has no values. Check that {provider.root} has its fields.')
    return raw


def _covariance(returns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """About a mean of 0. An industry is judged by the days on which it had stocks; with none, by the typical factor."""
    seen = weights @ np.isfinite(returns)
    scaled = np.nan_to_num(returns) * np.sqrt(weights[:, None] / np.where(seen > 0, seen, 1))
    covariance = scaled.T @ scaled
    return covariance + np.diag((seen == 0) * np.median(covariance.diagonal()[seen > 0]))


def _second_order(factors: int, weights: np.ndarray) -> float:
    """By how much an optimised portfolio's factor risk exceeds its estimate from days with these ``weights``.

    The optimiser leans to the mixes of factors that happened to be quiet. For K factors and T days the ratio is
    ``1 / (1 - K / T)``, which has no bound as K nears T, though the limits on exposures do bound the risk.
    """
    days = weights.sum() ** 2 / (weights @ weights)
    return 1 / max(1 - factors / days, 1 / MAX_SECOND_ORDER)


def _specific(residuals: np.ndarray, weights: np.ndarray, size: np.ndarray, shrinkage: float) -> np.ndarray:
    """Each stock's own deviation, moved towards its size group's: by ``shrinkage``, and more the more days it lacks."""
    weights, known = (weights / weights.sum()).astype(np.float32), np.isfinite(residuals)
    seen = (weights @ known).astype(float)
    own = np.sqrt(weights @ np.where(known, residuals, 0) ** 2 / np.where(seen > 0, seen, 1))
    edges = np.quantile(size[size > 0], np.arange(1, SIZE_GROUPS) / SIZE_GROUPS)
    group = edges.searchsorted(size)
    totals, counts = (np.bincount(group, values, SIZE_GROUPS) for values in (own * seen, seen))
    typical = np.divide(totals, counts, out=np.full(SIZE_GROUPS, totals.sum() / counts.sum()), where=counts > 0)
    trust = (1 - shrinkage) * seen
    return trust * own + (1 - trust) * typical[group]


def _hidden(
    residuals: np.ndarray, weights: np.ndarray, volatility: np.ndarray, benchmark: np.ndarray, count: int
) -> np.ndarray:
    """Loadings on the principal components of the members' residuals: what they share beyond the named factors."""
    scaled = np.nan_to_num(residuals) * np.sqrt(weights / weights.sum())[:, None]
    members = (scaled * np.sqrt(benchmark) / volatility)[:, benchmark > 0]
    return np.linalg.eigh(members @ members.T)[1][:, ::-1][:, :count].T @ scaled


def _date(day: pd.Timestamp) -> str:
    return f"{day:%Y-%m-%d}"
