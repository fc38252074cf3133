"""The settings of a backtest, in Qlib's spellings and with its defaults."""

from dataclasses import dataclass

from qlib_ext.analysis.checks import check_number

BP = 1e-4

DealPrice = str | tuple[str, str]


@dataclass(frozen=True)
class TopK:
    """Qlib's ``TopkDropoutStrategy``: hold ``topk`` stocks and swap up to ``n_drop`` of the worst each day.

    Attributes:
        n_drop: None swaps every holding that has left the top ``topk``.
        hold_thresh: Days for which a stock is held at least.
        risk_degree: The share of the cash that each day's purchases may spend.
        only_tradable: Pass over stocks that cannot be traded when choosing, instead of losing the order.
    """

    topk: int = 50
    n_drop: int | None = 5
    hold_thresh: float = 1
    risk_degree: float = 0.95
    only_tradable: bool = False

    def __post_init__(self) -> None:
        check_number("topk", self.topk, least=1, whole=True)
        if self.n_drop is not None:
            check_number("n_drop", self.n_drop, whole=True)
        check_number("hold_thresh", self.hold_thresh)
        check_number("risk_degree", self.risk_degree)


@dataclass(frozen=True)
class Costs:
    """Fees as shares of the value traded. The defaults are those of Qlib's benchmark.

    Attributes:
        min_cost: The least fee of an order, in yuan.
        impact_cost: Added to the rate after multiplying by the square of the order's share of the day's volume.
    """

    open_cost: float = 0.0005
    close_cost: float = 0.0015
    min_cost: float = 5.0
    impact_cost: float = 0.0

    def __post_init__(self) -> None:
        check_number("open_cost", self.open_cost, most=1)
        check_number("close_cost", self.close_cost, most=1)
        check_number("min_cost", self.min_cost)
        check_number("impact_cost", self.impact_cost)

    @property
    def in_words(self) -> str:
        fees = (
            f"{self.open_cost / BP:g} bp to buy, {self.close_cost / BP:g} bp to sell, {self.min_cost:g} yuan at least"
        )
        return fees + (f", impact {self.impact_cost:g}" if self.impact_cost else "")


@dataclass(frozen=True)
class QlibRules:
    """Qlib's protocol: one limit for all stocks, judged by the close whatever the price traded.

    Attributes:
        deal_price: The field to trade at, or one to buy at and one to sell at.
        trade_unit: Shares in a lot; None for no lots.
        forbid_all_trade_at_limit: Either limit blocks both sides.
        codes: The market, or the stocks, that have quotes; any other counts as suspended.
    """

    deal_price: DealPrice = "close"
    limit_threshold: float | None = 0.095
    trade_unit: int | None = 100
    forbid_all_trade_at_limit: bool = True
    codes: str | tuple[str, ...] = "all"

    def __post_init__(self) -> None:
        if self.limit_threshold is not None:
            check_number("limit_threshold", self.limit_threshold)
        if self.trade_unit is not None:
            check_number("trade_unit", self.trade_unit, least=1)


@dataclass(frozen=True)
class ExchangeRules:
    """The A-share exchanges' own limits, lots, suspensions and delistings.

    Attributes:
        deal_price: The field to trade at, or one to buy at and one to sell at.
        volume_cap: The largest share of a stock's daily volume that an order can take.
        slippage: The share of each trade's value that is lost to the spread. It counts as a cost.
        delisting_recovery: The share of its last close that a delisted holding returns in cash.
    """

    deal_price: DealPrice = "close"
    volume_cap: float | None = None
    slippage: float = 0.0
    delisting_recovery: float = 1.0

    def __post_init__(self) -> None:
        if self.volume_cap is not None:
            check_number("volume_cap", self.volume_cap, least=1e-6, most=1)
        check_number("slippage", self.slippage, most=1)
        check_number("delisting_recovery", self.delisting_recovery, most=1)


def deal_fields(deal_price: DealPrice) -> tuple[str, str]:
    """The fields to buy and to sell at."""
    return (deal_price, deal_price) if isinstance(deal_price, str) else deal_price
