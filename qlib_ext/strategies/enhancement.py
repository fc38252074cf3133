"""Index enhancement inside Qlib's own backtest."""

from typing import Any

import numpy as np
import pandas as pd
from qlib.backtest.decision import Order, OrderDir, TradeDecisionWO
from qlib.backtest.signal import create_signal_from
from qlib.strategy.base import BaseStrategy

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.host.exposures import expression_styles
from qlib_ext.host.options import refuse_unknown
from qlib_ext.host.provider import current_provider
from qlib_ext.portfolio.enhancement.account import changes, weights
from qlib_ext.portfolio.enhancement.manager import Manager
from qlib_ext.portfolio.enhancement.options import OPTIONS, Mandate
from qlib_ext.portfolio.enhancement.universe import Universe
from qlib_ext.portfolio.settings import DAILY

QLIB_OPTIONS = ["trade_exchange", "level_infra", "common_infra"]


class IndexEnhancement(BaseStrategy):
    """Sets ``EnhancementRecord``'s targets, and leaves prices, fees, limits and lots to Qlib's exchange.

    Args:
        signal: Anything that Qlib's strategies take: ``<PRED>``, a table of scores, a model with its dataset.
        options: ``benchmark``, ``rebalance``, and the fields of ``Limits``, ``Forecast`` and ``RiskOptions``.

    Attributes:
        manager: Has the ``rebalances`` of the latest backtest; None before any.
    """

    def __init__(self, *, signal: Any = None, **options: Any) -> None:
        refuse_unknown("IndexEnhancement", options, ["signal", *OPTIONS, *QLIB_OPTIONS])
        if signal is None:
            raise ConfigError('IndexEnhancement has no signal. Add "signal: <PRED>" to its kwargs.')
        super().__init__(**{name: options[name] for name in QLIB_OPTIONS if name in options})
        self.mandate = Mandate.of(options)
        self.signal = create_signal_from(signal)
        self.manager: Manager | None = None

    def generate_trade_decision(self, execute_result: list | None = None) -> TradeDecisionWO:
        if self.manager is None or self.trade_calendar.get_trade_step() == 0:
            self.manager = self._new_manager()
        universe, position = self.manager.universe, self.trade_position
        day = universe.days.get_loc(self.trade_calendar.get_step_time()[0])
        if not self.manager.is_due(day):
            return TradeDecisionWO([], self)
        scores = self.signal.get_signal(*self.trade_calendar.get_step_time(shift=1))
        if scores is None:
            return TradeDecisionWO([], self)

        scores = (scores.iloc[:, 0] if isinstance(scores, pd.DataFrame) else scores).rename(index=str.upper)
        if not scores.index.isin(universe.stocks).any():
            raise DataError(f"No scored stock, such as {scores.index[0]}, has prices. Spell codes as SH600000.")
        owned = pd.Series(position.get_stock_amount_dict(), dtype=float)
        if len(unknown := owned.index.difference(universe.stocks)):
            raise DataError(f"The account holds {unknown[0]}, which is not a stock in {universe.provider.root}.")
        amounts, cash = owned.reindex(universe.stocks, fill_value=0).to_numpy(), position.get_cash()
        mark = universe.mark[day - 1].astype(float)
        target = self.manager.target(day, scores.reindex(universe.stocks).to_numpy(float), weights(amounts, mark, cash))
        if target is None:
            return TradeDecisionWO([], self)
        wanted = pd.Series(changes(target, amounts, mark, cash), universe.stocks)
        return TradeDecisionWO(self._orders(wanted[wanted != 0], owned, cash), self)

    def _new_manager(self) -> Manager:
        calendar, exchange, provider = self.trade_calendar, self.trade_exchange, current_provider()
        if str(calendar.get_freq()).lower() not in DAILY:
            raise ConfigError(f"IndexEnhancement needs time_per_step: day, not {calendar.get_freq()}. See rebalance.")
        if provider.corrections:
            raise DataError(
                f"Qlib's engine would misread {provider.root} ({', '.join(provider.corrections)}). "
                f'Use EnhancementRecord, or run "qlib-ext data repair {provider.root} DEST" and use DEST.'
            )
        extra = expression_styles(self.mandate.risk.exposures, provider)
        universe = Universe(provider, provider.days(*calendar.get_all_time()), self.mandate, extra)
        return Manager(universe, self.mandate, exchange.open_cost + exchange.close_cost)

    def _orders(self, wanted: pd.Series, owned: pd.Series, cash: float) -> list[Order]:
        """Sales, then purchases, which shrink alike if the sales raise too little. Qlib would starve the last ones."""
        exchange, when = self.trade_exchange, self.trade_calendar.get_step_time()
        orders, purchases, needed = [], {}, 0.0

        def in_lots(stock: str, amount: float) -> float:
            return exchange.round_amount_by_trade_unit(amount, exchange.get_factor(stock, *when))

        for stock, change in wanted.items():
            side = OrderDir.BUY if change > 0 else OrderDir.SELL
            if not exchange.is_stock_tradable(stock, *when, direction=side):
                continue
            price = float(exchange.get_deal_price(stock, *when, direction=side))
            if side == OrderDir.BUY:
                purchases[stock] = change
                needed += change * price + max(change * price * exchange.open_cost, exchange.min_cost)
            elif (amount := owned[stock] if np.isclose(-change, owned[stock]) else in_lots(stock, -change)) > 0:
                orders.append(Order(stock, amount, side, *when))
                cash += amount * price - max(amount * price * exchange.close_cost, exchange.min_cost)
        for stock, change in purchases.items():
            if (amount := in_lots(stock, change * min(cash / needed, 1))) > 0:
                orders.append(Order(stock, amount, OrderDir.BUY, *when))
        return orders
