"""Phrases that the report, the comparison and the sweep share."""

from collections.abc import Iterable
from pathlib import Path

from qlib_ext.data.provider import Provider
from qlib_ext.portfolio.options import deal_fields
from qlib_ext.portfolio.settings import Settings

SIMULATED = "SIMULATED MARKET: these figures say nothing about real stocks."


def terminal(provider: Provider, lines: Iterable[str], warnings: Iterable[str], ending: Iterable[str]) -> str:
    """A page's summary for the terminal."""
    return "\n".join([*[SIMULATED] * provider.simulated, *lines, *(f"Warning: {text}" for text in warnings), *ending])


def data_text(provider: Provider) -> str:
    root = provider.root
    shown = "~" / root.relative_to(Path.home()) if root.is_relative_to(Path.home()) else root
    return f"{'SIMULATED' if provider.simulated else 'Real'} market, {shown}"


def benchmark_name(settings: Settings) -> str:
    return settings.benchmark if isinstance(settings.benchmark, str) else "the run's own benchmark"


def strategy_text(settings: Settings) -> str:
    strategy, prices = settings.strategy, " and ".join(dict.fromkeys(deal_fields(settings.protocol.deal_price)))
    swapped = "all that fall out" if strategy.n_drop is None else strategy.n_drop
    return f"Hold {strategy.topk}, swap {swapped} a day at the next {prices}; {settings.account:,.0f} yuan"
