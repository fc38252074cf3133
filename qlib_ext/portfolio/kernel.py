"""Compiled trading: the day-by-day loop of TopK-dropout, and one day's move to given amounts.

The compiled functions are plain loops over arrays that Python allocates. NumPy calls in them would double the time
that the first run after installing spends compiling.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from qlib_ext.portfolio.market import Market
from qlib_ext.portfolio.options import Costs, TopK
from qlib_ext.portfolio.rules import Cause

NONE, LIMIT_UP, LIMIT_DOWN = int(Cause.NONE), int(Cause.LIMIT_UP), int(Cause.LIMIT_DOWN)
DELISTED, VOLUME, LOT, CASH = int(Cause.DELISTED), int(Cause.VOLUME), int(Cause.LOT), int(Cause.CASH)
ALL_OUTSIDE_TOP = -1
# Qlib ignores a trade worth no more than this.
DUST = 1e-5
ROWS_AT_A_TIME = 1 << 16

# ``amount`` was ordered and ``dealt`` filled; ``placed`` is False for an order that never reached the exchange.
ORDER = np.dtype(
    [("day", "i4"), ("stock", "i4"), ("buy", "?"), ("placed", "?"), ("cause", "i1")]
    + [(name, "f8") for name in ("amount", "dealt", "price", "cost")],
    align=True,
)
HOLDING = np.dtype([("day", "i4"), ("stock", "i4"), ("days_held", "i4"), ("amount", "f8"), ("price", "f8")], align=True)
DAY = np.dtype([(name, "f8") for name in ("cash", "value", "traded", "cost")])


class Book(NamedTuple):
    """An account, by stock, and room for a day's choices.

    Attributes:
        held: Its first entries list the stocks with an amount, in code order.
        leaving: Marks the holdings that are to be sold.
        pool: Its first entries list the stocks that are to be bought, best first.
    """

    amounts: np.ndarray
    prices: np.ndarray
    ages: np.ndarray
    held: np.ndarray
    leaving: np.ndarray
    pool: np.ndarray


class Plan(NamedTuple):
    """``TopK`` and ``Costs`` in types that compile once."""

    topk: int
    n_drop: int
    hold_thresh: float
    risk_degree: float
    only_tradable: bool
    open_cost: float
    close_cost: float
    min_cost: float
    impact_cost: float

    @classmethod
    def of(cls, strategy: TopK, costs: Costs) -> "Plan":
        return cls(
            int(strategy.topk),
            ALL_OUTSIDE_TOP if strategy.n_drop is None else int(strategy.n_drop),
            float(strategy.hold_thresh),
            float(strategy.risk_degree),
            bool(strategy.only_tradable),
            float(costs.open_cost),
            float(costs.close_cost),
            float(costs.min_cost),
            float(costs.impact_cost),
        )


def trade(
    ranked: np.ndarray, scored: np.ndarray, market: Market, plan: Plan, cash: float, opening: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run the account; returns ``DAY``, ``ORDER`` and ``HOLDING`` rows.

    Args:
        ranked: Each day's stocks, best first, ``(day, stock)``.
        scored: Whether a stock is on offer that day, ``(day, stock)``.
        opening: ``HOLDING`` rows for what is held before the first day.
    """
    n_days, n_stocks = ranked.shape
    book = Book(*(np.zeros(n_stocks, kind) for kind in (float, float, np.int32, np.int32, bool, np.int32)))
    for values, name in ((book.amounts, "amount"), (book.prices, "price"), (book.ages, "days_held")):
        values[opening["stock"]] = opening[name]
    days, day, orders, holdings = np.zeros(n_days, DAY), 0, [], []
    while day < n_days:
        rows = [np.empty(ROWS_AT_A_TIME + 2 * n_stocks, kind) for kind in (ORDER, HOLDING)]
        day, cash, n_orders, n_holdings = _trade_from(day, ranked, scored, market, plan, cash, book, days, *rows)
        orders.append(rows[0][:n_orders])
        holdings.append(rows[1][:n_holdings])
    return days, np.concatenate(orders), np.concatenate(holdings)


def execute(
    day: int, changes: np.ndarray, amounts: np.ndarray, market: Market, plan: Plan, cash: float
) -> tuple[np.ndarray, float]:
    """Trade the ``changes`` in ``amounts``, which are updated; returns ``ORDER`` rows and the cash left.

    Sales come first. If they raise too little, all purchases shrink alike. A change of less than a lot is no order.
    """
    orders = np.empty(np.count_nonzero(changes), ORDER)
    count, cash = _execute(day, changes, amounts, market, plan, cash, orders)
    return orders[:count], cash


@njit(cache=True, nogil=True, error_model="numpy")
def _trade_from(
    day: int,
    ranked: np.ndarray,
    scored: np.ndarray,
    market: Market,
    plan: Plan,
    cash: float,
    book: Book,
    days: np.ndarray,
    orders: np.ndarray,
    holdings: np.ndarray,
) -> tuple[int, float, int, int]:
    """Trade while a day's rows are sure to fit. Returns the next day, the cash, and the rows used of each kind."""
    amounts, prices, ages = book.amounts, book.prices, book.ages
    n_orders = n_holdings = 0
    n_held = _list_held(book)
    while day < len(days) and max(n_orders, n_holdings) + 2 * len(amounts) <= len(orders):
        today, n_kept = days[day], n_held
        for stock in book.held[:n_held]:
            book.leaving[stock] = False
            if market.sell_state[day, stock] == DELISTED:
                order = _open(orders[n_orders], day, stock, False, amounts[stock], DELISTED)
                order.dealt, order.price = amounts[stock], prices[stock] * market.delisting_recovery
                n_orders += 1
                cash += order.dealt * order.price
                amounts[stock], ages[stock] = 0, 0
                n_kept -= 1

        n_buys = _choose(ranked[day], scored[day], book, n_kept, market, plan, day)
        for stock in book.held[:n_held]:
            if book.leaving[stock] and ages[stock] >= plan.hold_thresh:
                cause = _block(market.sell_state[day, stock], LIMIT_UP, market.both_sides)
                order = _open(orders[n_orders], day, stock, False, amounts[stock], cause)
                n_orders += 1
                if cause == NONE:
                    _sell(order, market, plan, cash)
                    cash += order.dealt * order.price - order.cost
                    today.traded += order.dealt * order.price
                    today.cost += order.cost
                    amounts[stock] -= order.dealt
                    if amounts[stock] == 0:
                        ages[stock] = 0

        budget = cash * plan.risk_degree / n_buys
        for stock in book.pool[:n_buys]:
            cause = _block(market.buy_state[day, stock], LIMIT_DOWN, market.both_sides)
            order = _open(orders[n_orders], day, stock, True, np.nan, cause)
            n_orders += 1
            if cause == NONE:
                _buy(order, market, plan, cash, budget)
                cash -= order.dealt * order.price + order.cost
                today.traded += order.dealt * order.price
                today.cost += order.cost
                amounts[stock] = order.dealt

        n_held = _list_held(book)
        for stock in book.held[:n_held]:
            if not np.isnan(market.close[day, stock]):
                prices[stock] = market.close[day, stock]
            ages[stock] += 1
            today.value += amounts[stock] * prices[stock]
            holding = holdings[n_holdings]
            holding.day, holding.stock, holding.days_held = day, stock, ages[stock]
            holding.amount, holding.price = amounts[stock], prices[stock]
            n_holdings += 1
        today.cash = cash
        day += 1
    return day, cash, n_orders, n_holdings


@njit(cache=True, error_model="numpy")
def _execute(
    day: int, changes: np.ndarray, amounts: np.ndarray, market: Market, plan: Plan, cash: float, orders: np.ndarray
) -> tuple[int, float]:
    count, needed = 0, 0.0
    for stock in range(len(changes)):
        if changes[stock] < 0:
            cause = _block(market.sell_state[day, stock], LIMIT_UP, market.both_sides)
            order = _open(orders[count], day, stock, False, -changes[stock], cause)
            if cause == NONE and order.amount < amounts[stock]:
                order.amount = _in_lots(order.amount, order, market)
            count += order.amount > 0
            if cause == NONE and order.amount > 0:
                _sell(order, market, plan, cash)
                cash += order.dealt * order.price - order.cost
                amounts[stock] -= order.dealt
        elif changes[stock] > 0 and _block(market.buy_state[day, stock], LIMIT_DOWN, market.both_sides) == NONE:
            value = changes[stock] * market.buy_price[day, stock]
            needed += value + _cost(value, plan.open_cost, market, plan)

    share = min(cash / needed, 1.0)
    for stock in range(len(changes)):
        if changes[stock] > 0:
            cause = _block(market.buy_state[day, stock], LIMIT_DOWN, market.both_sides)
            order = _open(orders[count], day, stock, True, changes[stock], cause)
            if cause == NONE:
                _buy(order, market, plan, cash, share * changes[stock] * market.buy_price[day, stock])
                cash -= order.dealt * order.price + order.cost
                amounts[stock] += order.dealt
            count += order.cause != LOT
    return count, cash


@njit(cache=True)
def _list_held(book: Book) -> int:
    count = 0
    for stock in range(len(book.amounts)):
        if book.amounts[stock] != 0:
            book.held[count] = stock
            count += 1
    return count


@njit(cache=True)
def _choose(
    ranked: np.ndarray, scored: np.ndarray, book: Book, n_held: int, market: Market, plan: Plan, day: int
) -> int:
    """Fill in the book's ``leaving`` and ``pool``; returns how many stocks to buy. Without scores, nothing is done."""
    for offered in scored:
        if offered:
            break
    else:
        return 0
    amounts, pool, swap_all = book.amounts, book.pool, plan.n_drop == ALL_OUTSIDE_TOP
    wanted = plan.topk if swap_all else plan.n_drop + plan.topk - n_held
    # As in Qlib, which takes a name before it counts, and whose slice from -0 takes all.
    droppable = plan.n_drop if plan.n_drop > 0 else 1 if plan.only_tradable else len(ranked)
    if plan.only_tradable:
        wanted = max(wanted, 1)

    # The holdings and the best of the rest, ranked together.
    size = n_new = 0
    for stock in ranked:
        if amounts[stock] == 0:
            if n_new >= wanted or not (scored[stock] and _considered(stock, market, plan, day)):
                continue
            n_new += 1
        pool[size] = stock
        size += 1
        if n_new >= wanted and size == n_held + n_new:
            break

    n_sells = 0
    for place in range(size - 1, plan.topk - 1 if swap_all else -1, -1):
        if swap_all or (droppable > 0 and _considered(pool[place], market, plan, day)):
            droppable -= 1
            book.leaving[pool[place]] = amounts[pool[place]] != 0
            n_sells += amounts[pool[place]] != 0

    n_new = 0
    for stock in pool[: min(size, plan.topk) if swap_all else size]:
        if amounts[stock] == 0:
            pool[n_new] = stock
            n_new += 1
    n_buys = n_new if swap_all else n_sells + plan.topk - n_held
    return len(pool[:n_new][:n_buys])  # as in Qlib, a slice to a negative count drops that many


@njit(cache=True)
def _considered(stock: int, market: Market, plan: Plan, day: int) -> bool:
    return not plan.only_tradable or market.buy_state[day, stock] == market.sell_state[day, stock] == NONE


@njit(cache=True, inline="always")
def _block(state: int, harmless: int, both_sides: bool) -> int:
    return NONE if state == harmless and not both_sides else state


@njit(cache=True, inline="always")
def _open(order: np.record, day: int, stock: int, buy: bool, amount: float, cause: int) -> np.record:
    order.day, order.stock, order.buy, order.placed, order.cause = day, stock, buy, cause == NONE, cause
    order.amount, order.dealt, order.price, order.cost = amount, 0.0, np.nan, 0.0
    return order


@njit(cache=True, error_model="numpy")
def _sell(order: np.record, market: Market, plan: Plan, cash: float) -> None:
    order.price = market.sell_price[order.day, order.stock]
    amount = _within_volume(order, market)
    rate = plan.close_cost + _impact(order, amount, market, plan)
    if cash + amount * order.price < _cost(amount * order.price, rate, market, plan):
        amount, order.cause = 0.0, CASH
    _fill(order, amount, rate, market, plan)


@njit(cache=True, error_model="numpy")
def _buy(order: np.record, market: Market, plan: Plan, cash: float, budget: float) -> None:
    order.price = market.buy_price[order.day, order.stock]
    order.amount = _in_lots(budget / order.price, order, market)
    if order.amount * order.price <= DUST:
        order.cause = LOT if budget > DUST else CASH
    amount = _within_volume(order, market)
    rate = plan.open_cost + _impact(order, amount, market, plan)
    value = amount * order.price
    if order.cause != LOT and cash < value + _cost(value, rate, market, plan):
        affordable = min(cash / (1 + rate + market.slippage), (cash - plan.min_cost) / (1 + market.slippage))
        covers_fee = cash >= max(value * rate, plan.min_cost)
        amount = _in_lots(min(affordable / order.price, amount), order, market) if covers_fee else 0.0
        order.cause = CASH
    _fill(order, amount, rate, market, plan)


@njit(cache=True, inline="always")
def _fill(order: np.record, amount: float, rate: float, market: Market, plan: Plan) -> None:
    if amount * order.price > DUST:
        order.dealt, order.cost = amount, _cost(amount * order.price, rate, market, plan)


@njit(cache=True, inline="always")
def _cost(value: float, rate: float, market: Market, plan: Plan) -> float:
    return max(value * rate, plan.min_cost) + value * market.slippage


@njit(cache=True, inline="always")
def _impact(order: np.record, amount: float, market: Market, plan: Plan) -> float:
    volume = market.volume[order.day, order.stock]
    return plan.impact_cost * (amount / volume) ** 2 if volume > 0 else plan.impact_cost


@njit(cache=True, inline="always")
def _within_volume(order: np.record, market: Market) -> float:
    cap = market.volume_cap * market.volume[order.day, order.stock]
    if order.amount > cap:
        order.cause = VOLUME
        return _in_lots(cap, order, market)
    return order.amount


@njit(cache=True, inline="always")
def _in_lots(amount: float, order: np.record, market: Market) -> float:
    step, factor = market.lot_step[order.stock], np.float64(market.factor[order.day, order.stock])
    if step == 0:
        return amount
    shares = (amount * factor + market.lot_slack) // step * step
    # Qlib's slack can overdraw the cash, after which it orders a negative amount that is never filled.
    return 0.0 if 0 < shares < market.least_lot[order.stock] else shares / factor
