"""Every table of a factor study."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from qlib_ext.analysis import ic_tables
from qlib_ext.analysis.groups import GroupTest
from qlib_ext.analysis.labels import LONGEST_RECOGNISED, Label
from qlib_ext.analysis.options import FactorOptions, Price, Schedule
from qlib_ext.analysis.precision import precision_table
from qlib_ext.analysis.prices import Prices
from qlib_ext.analysis.signal import Predictions, Signal
from qlib_ext.analysis.style_tables import style_tables
from qlib_ext.analysis.styles import Styles
from qlib_ext.analysis.universes import industries, universes
from qlib_ext.data.panel import shift
from qlib_ext.data.provider import Provider, is_index
from qlib_ext.errors import DataError

LONGEST_MONTH = 23
MIN_GROUPED = 25  # a sub-universe that never has this many stocks gets no group test

Tables = dict[str, pd.DataFrame]
# Who can be bought and who can be sold at a price, each ``(day, stock)``, given the stocks, the days and that price.
Rules = Callable[[pd.Index, pd.DatetimeIndex, Price], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Factor:
    """A signal with what it is judged by. ``prices`` start on the signal's first day and run past its last."""

    signal: Signal
    label: Label
    prices: Prices
    provider: Provider
    options: FactorOptions

    @classmethod
    def of(
        cls, signal: Signal, provider: Provider, options: FactorOptions, label: Predictions | None = None
    ) -> "Factor":
        """``label`` is the run's own. It is used unless it is empty or the options name a horizon."""
        signal = _without_indices(signal)
        own = None if label is None or options.horizon or not np.size(label) else signal.align(label)
        if own is not None and not np.isfinite(own).any():
            own = None
        period = LONGEST_MONTH if isinstance(options.rebalance, str | None) else options.rebalance
        ahead = max(*options.horizons, period, (options.horizon or 1) if own is None else LONGEST_RECOGNISED)
        days = provider.days(signal.days[0], signal.days[-1], after=ahead + 1).rename("datetime")
        prices = Prices.read(provider, signal.stocks, days, options.price)
        if own is None:
            judge = Label.tradable(prices.close, len(signal.days), options.horizon or 1)
        else:
            judge = Label.recognise(own, lambda price: provider.read(signal.stocks, [price], days)[price])
        if not (np.isfinite(signal.scores) & np.isfinite(judge.values)).any():
            raise DataError(
                f"No prediction from {signal.days[0]:%Y-%m-%d} to {signal.days[-1]:%Y-%m-%d} has a {judge.horizon}-day "
                f"return to be judged by: {provider.root} ends on {provider.calendar[-1]:%Y-%m-%d}. Update the data."
            )
        return cls(signal, judge, prices, provider, options)

    def tables(self, rules: Rules | None = None) -> Tables:
        """All tables by name. One for which the data is lacking is left out, and ``basis`` says so.

        With ``rules``, the IC tables come again, named ``tradable_...``, for the stocks that can be both bought and
        sold at the next close, and so does ``groups``, traded under the rules at that close (or at the open).
        """
        scores, stocks, days = self.signal.scores, self.signal.stocks, self.prices.days
        tables = self._ic_tables(scores) | self._group_tables() | self._style_tables()
        tradable = None
        if rules is not None:
            masks = rules(stocks, days, "close")
            tradable = np.zeros(scores.shape, bool)
            tradable[: len(days) - 1] = (masks[0] & masks[1])[1 : len(scores) + 1]
            if self.options.price == "open":
                prices = self.prices.restricted(*rules(stocks, days, "open"))
            else:
                # Blocking a trade at the day's average price by how the day closed would be hindsight.
                prices = replace(self.prices, deal=self.prices.mark).restricted(*masks)
            again = self._ic_tables(np.where(tradable, scores, np.nan))
            if (test := self.group_test(prices)) is not None:
                again["groups"] = test.by_group()
            tables |= {f"tradable_{name}": table for name, table in again.items()}
        tables = {name: table for name, table in tables.items() if len(table)}
        return {"basis": self._basis(tables), "dropped": self._dropped(tradable)} | tables

    def group_test(self, prices: Prices) -> GroupTest | None:
        return GroupTest.run(self.signal.scores, prices, self.options.groups, self._rebalance, self._benchmark)

    @property
    def _rebalance(self) -> int | Schedule:
        return self.options.rebalance or self.label.horizon

    @cached_property
    def _benchmark(self) -> pd.Series | None:
        if (code := self.options.benchmark) is None:
            return None
        index = Prices.read(self.provider, pd.Index([code]), self.prices.days, "close")
        if np.isfinite(index.close[: len(self.signal.days)]).mean() < 0.95:
            raise DataError(
                f"The benchmark {code} has no prices in {self.provider.root} for some or all of the predictions' days. "
                "Name an index such as SH000300, or leave it out to measure against all scored stocks."
            )
        return pd.Series((index.mark / shift(index.mark, 1) - 1)[:, 0], index.days, float)

    @cached_property
    def _universes(self) -> dict[str, np.ndarray]:
        return universes(self.provider, self.signal)

    @cached_property
    def _industries(self) -> tuple[np.ndarray, pd.Index] | None:
        return industries(self.provider, self.signal.stocks, self.signal.days)

    def _ic_tables(self, scores: np.ndarray) -> Tables:
        label, days = self.label, self.signal.days
        daily = ic_tables.daily_ic(scores, label.values).set_axis(days)
        tables = {
            "ic": ic_tables.table({"all": ic_tables.summarise(daily, label.horizon)}, "universe"),
            "daily_ic": daily,
            "ic_by_year": ic_tables.by_period(daily, days.year.rename("year"), label.horizon),
            "ic_by_month": ic_tables.by_period(daily, days.strftime("%Y-%m").rename("month"), label.horizon),
            "ic_by_horizon": ic_tables.by_horizon(scores, self.prices.close, self.options.horizons),
            "ic_by_universe": ic_tables.by_subset(scores, label, self._universes.items(), "universe"),
            "precision": precision_table(scores, label.values, self.options.top, label.horizon),
        }
        if self._industries is not None:
            numbers, names = self._industries
            members = ((name, numbers == number) for number, name in enumerate(names))
            tables["ic_by_industry"] = ic_tables.by_subset(scores, label, members, "industry")
        return tables

    def _group_tables(self) -> Tables:
        if (test := self.group_test(self.prices)) is None:
            return {}
        summaries, scores = {"all": test.summary()}, self.signal.scores
        for name, members in self._universes.items():
            inside = np.where(members, scores, np.nan)
            if np.isfinite(inside).sum(axis=1).max() >= MIN_GROUPED:
                subset = GroupTest.run(inside, self.prices, self.options.groups, self._rebalance)
                summaries |= {} if subset is None else {name: subset.summary()}
        return {
            "groups": test.by_group(),
            "group_portfolios": test.by_portfolio(),
            "groups_by_year": test.by_year(),
            "groups_by_universe": pd.DataFrame.from_dict(summaries, orient="index").rename_axis("universe"),
            "group_returns": test.returns.rename(columns=str).join(test.daily()).rename_axis(columns=None),
        }

    def _style_tables(self) -> Tables:
        styles = Styles(self.provider, self.signal.stocks, self.signal.days)
        numbers = None if self._industries is None else self._industries[0]
        return style_tables(self.signal.scores, self.label, styles, numbers)

    def _dropped(self, tradable: np.ndarray | None) -> pd.DataFrame:
        """The predictions' rows by the first cause that keeps each out of the IC. They sum to all rows."""
        scored, count = np.isfinite(self.signal.scores), len(self.signal.days)
        judged = scored & np.isfinite(self.label.values)
        lag = 1 if self.label.lag is None else self.label.lag
        ended = np.arange(count)[:, None] + lag + self.label.horizon >= len(self.prices.days)
        causes = {
            "label ends after the data": ended,
            "no price at the label's start": np.isnan(shift(self.prices.close, -lag)[:count]),
            "no price at the label's end": np.isnan(shift(self.prices.close, -lag - self.label.horizon)[:count]),
            "no label": np.True_,
        }
        counts, left = dict(self.signal.dropped), scored & ~judged
        for cause, applies in causes.items():
            counts[cause], left = int((left & applies).sum()), left & ~applies
        if tradable is not None:
            counts["untradable: left out of the tradable IC only"] = int((judged & ~tradable).sum())
            judged &= tradable
        counts["used"] = int(judged.sum())
        table = pd.DataFrame({"rows": pd.Series(counts)}).rename_axis("cause")
        return table.assign(share=table["rows"] / table["rows"].sum())

    def _basis(self, tables: Tables) -> pd.DataFrame:
        """What the figures were measured on, as text."""
        scored, period = np.isfinite(self.signal.scores), "daily" if self._rebalance == 1 else self._rebalance
        caps = tables["styles"]["coverage"].get("size") if "styles" in tables else None
        known = None if self._industries is None else (self._industries[0][scored] >= 0).mean()
        facts = {
            "data": str(self.provider.root),
            "simulated": "yes" if self.provider.simulated else "no",
            "start": f"{self.signal.days[0]:%Y-%m-%d}",
            "end": f"{self.signal.days[-1]:%Y-%m-%d}",
            "label": self.label.description,
            "span": self.label.span,
            "horizon": str(self.label.horizon),
            "lag": "unknown" if self.label.lag is None else str(self.label.lag),
            "groups": str(len(tables["groups"])) if "groups" in tables else "none: fewer stocks than groups",
            "rebalance": period if isinstance(period, str) else f"every {period} days",
            "price": self.prices.description,
            "benchmark": self.options.benchmark or "all scored stocks in equal parts",
            "caps": f"known for {caps:.0%} of scores" if caps else "none, so no size or liquidity style",
            "industries": "none" if known is None else f"known for {known:.0%} of scores",
        }
        return pd.DataFrame({"value": pd.Series(facts)}).rename_axis("item")


def _without_indices(signal: Signal) -> Signal:
    """Qlib's market ``all`` lists indices among its stocks, and no portfolio can hold them."""
    indices = is_index(signal.stocks)
    if indices.all() or not indices.any():
        return signal
    dropped = {**signal.dropped, "index, not a stock": int(np.isfinite(signal.scores[:, indices]).sum())}
    return replace(signal, scores=np.where(indices, np.nan, signal.scores), dropped=dropped)
