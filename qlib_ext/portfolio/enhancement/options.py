"""What a user can choose about an enhanced portfolio. The default limits and costs are the FactorGCL source's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from qlib_ext.analysis.checks import check_number, or_none
from qlib_ext.analysis.performance import DAYS_A_YEAR
from qlib_ext.errors import ConfigError
from qlib_ext.portfolio.options import Costs, ExchangeRules

PERIODS = {"monthly": "M", "weekly": "W", "daily": "D"}
RELAXABLE = ("turnover", "tracking_error", "style_limit", "industry_limit", "member_floor")
NEUTRAL_STYLES = ("size", "nonlinear_size", "beta")
MIN_HISTORY = 40  # days of factor returns
SOURCE_COSTS = Costs(open_cost=0.0015, close_cost=0.0015)
SOURCE_RULES = ExchangeRules(deal_price="vwap")


@dataclass(frozen=True)
class Limits:
    """The constraints on target weights. None switches one off.

    Attributes:
        tracking_error: The largest predicted annual deviation from the benchmark's return.
        style_limit: The largest active exposure to each style, either way, in standard deviations.
        industry_limit: The largest active weight of each industry, either way.
        stock_multiple: A stock's weight is at most this many times its benchmark weight, plus ``stock_margin``.
        member_floor: The least weight in the benchmark's members.
        turnover: The largest share of the account that one rebalance sells.
        relax: The limits that may give way on an infeasible day, the first most readily.
    """

    tracking_error: float | None = 0.04
    style_limit: float | None = 0.5
    industry_limit: float | None = 0.02
    stock_multiple: float = 1.5
    stock_margin: float | None = 0.02
    member_floor: float | None = 0.8
    turnover: float | None = None
    relax: Sequence[str] = RELAXABLE

    def __post_init__(self) -> None:
        for name in (*RELAXABLE, "stock_margin"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), most=None if name == "style_limit" else 1)
        check_number("stock_multiple", self.stock_multiple)
        if not isinstance(self.relax, list | tuple) or any(name not in RELAXABLE for name in self.relax):
            raise ConfigError(f"relax is {self.relax!r}. Give a list, which may be empty, of: {', '.join(RELAXABLE)}.")

    @property
    def in_words(self) -> str:
        limits = [f"{name} {value:g}" for name in RELAXABLE if (value := getattr(self, name)) is not None]
        if self.stock_margin is not None:
            limits.append(
                f"each stock at most {self.stock_multiple:g} times its benchmark weight + {self.stock_margin:g}"
            )
        return f"Limits: {', '.join(limits) or 'none'}. Order of relaxation: {', '.join(self.relax) or 'none'}."


@dataclass(frozen=True)
class Forecast:
    """How scores become expected returns, and what risk costs.

    Attributes:
        ic: The correlation that the scores are trusted to have with specific returns over ``horizon`` days.
        risk_aversion: The annual return given up for each unit of annual active variance.
        neutral: Styles on which the scores have no say: their fit on these, and on industries, is taken out.
        neutral_aversion: A further ``risk_aversion``, to the variance from each of those styles.
    """

    ic: float = 0.05
    horizon: int = 20
    risk_aversion: float = 40.0
    neutral: Sequence[str] = NEUTRAL_STYLES
    neutral_aversion: float = 700.0

    def __post_init__(self) -> None:
        check_number("ic", self.ic, most=1)
        check_number("horizon", self.horizon, least=1, whole=True)
        check_number("risk_aversion", self.risk_aversion)
        check_number("neutral_aversion", self.neutral_aversion)
        if not isinstance(self.neutral, list | tuple) or not all(isinstance(name, str) for name in self.neutral):
            raise ConfigError(f"neutral is {self.neutral!r}. Give a list of styles, which may be empty.")

    @property
    def years(self) -> float:
        return self.horizon / DAYS_A_YEAR


@dataclass(frozen=True)
class RiskOptions:
    """The risk model.

    Attributes:
        window: The days of history behind a forecast.
        factor_half_life: In days, of the weights in the factors' covariance; ``specific_half_life`` likewise.
        shrinkage: How far a stock's specific risk moves towards that of stocks of its size.
        hidden_factors: How many principal components of the members' residuals count as further factors.
        second_order: Whether factor risk is raised by what an optimiser makes of the errors in its estimate.
        specific_scale: Multiplies specific risk. Stocks that one signal picks share a risk that no factor names.
        exposures: Further styles, as Qlib expressions by name.
        risk_model: The folder of a whole model, which replaces ours.
    """

    window: int = 240
    factor_half_life: float = 60
    specific_half_life: float = 60
    shrinkage: float = 0.2
    hidden_factors: int = 12
    second_order: bool = True
    specific_scale: float = 1.3
    exposures: Mapping[str, str] = field(default_factory=dict)
    risk_model: str | Path | None = None

    def __post_init__(self) -> None:
        check_number("window", self.window, least=MIN_HISTORY, whole=True)
        check_number("factor_half_life", self.factor_half_life, least=1)
        check_number("specific_half_life", self.specific_half_life, least=1)
        check_number("shrinkage", self.shrinkage, most=1)
        check_number("hidden_factors", self.hidden_factors, most=MIN_HISTORY, whole=True)
        check_number("specific_scale", self.specific_scale, least=1)
        if not isinstance(self.second_order, bool):
            raise ConfigError(f"second_order is {self.second_order!r}. Give true or false.")
        if not isinstance(self.exposures, Mapping) or not all(isinstance(x, str) for x in self.exposures.values()):
            raise ConfigError(f'exposures is {self.exposures!r}. Give expressions by name, such as {{value: "1/$pb"}}.')
        if not isinstance(self.risk_model, str | Path | None):
            raise ConfigError(f"risk_model is a {type(self.risk_model).__name__}. Give the path of the model's folder.")
        if self.exposures and self.risk_model is not None:
            raise ConfigError("exposures add to our risk model, which risk_model replaces. Give one of the two.")


@dataclass(frozen=True)
class Mandate:
    """All that decides target weights, beside scores, holdings and costs."""

    benchmark: str = "SH000300"
    rebalance: str = "monthly"
    limits: Limits = field(default_factory=Limits)
    forecast: Forecast = field(default_factory=Forecast)
    risk: RiskOptions = field(default_factory=RiskOptions)

    def __post_init__(self) -> None:
        if not isinstance(self.benchmark, str):
            raise ConfigError(f"benchmark is {self.benchmark!r}. Give the code of an index, such as SH000300.")
        if self.rebalance not in list(PERIODS):
            raise ConfigError(f'Unknown rebalance "{self.rebalance}". Choose from: {", ".join(PERIODS)}.')

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Mandate":
        """From those of the flat ``options`` that are in ``OPTIONS``."""
        limits, forecast, risk = (picked(part, options) for part in (Limits, Forecast, RiskOptions))
        own = {name: options[name] for name in ("benchmark", "rebalance") if name in options}
        return cls(**own, limits=Limits(**limits), forecast=Forecast(**forecast), risk=RiskOptions(**risk))


@dataclass(frozen=True)
class Terms:
    """The account's: its fees, the exchanges' rules and its value at the start.

    Attributes:
        start_from: ``benchmark``, to open with the index's weights, or ``cash``. Cash misses the market's move up to
            the first trades, which one day of excess then shows though the scores had no part in it.
    """

    costs: Costs = SOURCE_COSTS
    rules: ExchangeRules = SOURCE_RULES
    account: float = 1e8
    start_from: str = "benchmark"

    def __post_init__(self) -> None:
        check_number("account", self.account, least=1)
        if self.start_from not in ("benchmark", "cash"):
            raise ConfigError(f'Unknown start_from "{self.start_from}". Choose from: benchmark, cash.')

    @property
    def round_trip(self) -> float:
        return self.costs.open_cost + self.costs.close_cost + 2 * self.rules.slippage


OPTIONS = ["benchmark", "rebalance", *(one.name for part in (Limits, Forecast, RiskOptions) for one in fields(part))]


def picked(kind: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are fields of the dataclass ``kind``."""
    return {one.name: or_none(options[one.name]) for one in fields(kind) if one.name in options}
