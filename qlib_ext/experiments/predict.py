"""One day's scores from a saved run, with no label and no refit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from qlib.data.dataset import DatasetH, TSDatasetH, processor
from qlib.data.dataset.handler import DataHandlerLP

from qlib_ext.data.provider import Provider, is_index
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.experiments.predict_run import SavedRun
from qlib_ext.experiments.task import DATASET, MODEL
from qlib_ext.handlers import Alpha360
from qlib_ext.handlers.stacked import StackedLoader, windowed
from qlib_ext.host.task import class_name, fitted_segments


@dataclass(frozen=True)
class Picks:
    """A day's ranking.

    Attributes:
        scores: By stock, best first; of equal scores the lower code comes first, as in the backtest.
        parts: If the run is a blend, the runs whose models made the scores.
    """

    run: SavedRun
    provider: Provider
    day: pd.Timestamp
    scores: pd.Series
    parts: tuple[SavedRun, ...] = ()

    def table(self, top: int) -> pd.DataFrame:
        best = self.scores.dropna()[:top]
        return pd.DataFrame({"rank": np.arange(len(best)) + 1, "stock": best.index, "score": best.to_numpy()})

    def ages(self, today: pd.Timestamp) -> list[str]:
        """Sentences on what was scored, and on how old the data and each model are."""
        calendar = self.provider.calendar
        return [
            f"{self.run} scored {self.scores.count():,} stocks at the close of {self.day:%Y-%m-%d}.",
            f"The {'SIMULATED ' * self.provider.simulated}data in {self.provider.root} "
            f"ends on {calendar[-1]:%Y-%m-%d}, {_ago(calendar[-1], today)}.",
            *(self._age(run, today) for run in self.parts or [self.run]),
        ]

    def _age(self, run: SavedRun, today: pd.Timestamp) -> str:
        calendar, model = self.provider.calendar, class_name(run.task.get("model")) or "The model"
        fitted = pd.Timestamp.fromtimestamp(run.stored.started / 1000)
        line = f"{model} was fitted on {fitted:%Y-%m-%d}, {_ago(fitted, today)}."
        if segments := fitted_segments(run.task):
            seen = max(end for _, end in segments.values())
            since = len(calendar[(calendar > seen) & (calendar <= self.day)])
            age = f"{since:,} trading day{'s' * (since > 1)} before the scores" if since else "so it has SEEN this day"
            line += f" It was trained and validated on data up to {seen:%Y-%m-%d}, {age}."
        return line


def predict(
    store: Path = Path(), run: str | None = None, day: pd.Timestamp | None = None, provider: Path | None = None
) -> Picks:
    """Score ``day``, by default the last of the data. This starts Qlib anew."""
    saved = SavedRun.find(store, run)
    data = saved.start_qlib(provider)
    day = _trading_day(data, day)
    if window := saved.window(day):
        return predict(store, window, day, data.root)
    if saved.parts:
        return _blend(saved, store, day, data)
    model, dataset = saved.load(MODEL), saved.load(DATASET)
    narrow(dataset, data, day, day)
    # Our handlers refuse a day with no rows themselves; stock models fail in many ways.
    has_rows = isinstance(dataset.handler, Alpha360) or len(dataset.handler.fetch(slice(day, day)))
    scores = model.predict(dataset) if has_rows else pd.Series()
    scores = scores.iloc[:, 0] if isinstance(scores, pd.DataFrame) else scores
    if scores.isna().all():
        raise DataError(
            f"{saved} gives no score for {day:%Y-%m-%d}. Check that the prices and the instruments files in "
            f"{data.root} reach that day, or choose another with --date."
        )
    scores = scores.xs(day, level="datetime").sort_index()
    return Picks(saved, data, day, scores[~is_index(scores.index)].sort_values(ascending=False, kind="stable"))


def _blend(saved: SavedRun, store: Path, day: pd.Timestamp, data: Provider) -> Picks:
    from qlib_ext.analysis.blend import blended

    parts = [predict(store, run, day, data.root) for run in saved.parts]
    table = pd.concat([each.scores.rename(str.upper) for each in parts], axis=1).sort_index()
    scores = pd.Series(blended(list(table.to_numpy().T[:, None]), list(saved.parts.values()))[0], table.index)
    ranked = scores.dropna().sort_values(ascending=False, kind="stable")
    return Picks(saved, data, day, ranked, tuple(each.run for each in parts))


def _trading_day(provider: Provider, day: pd.Timestamp | None) -> pd.Timestamp:
    calendar = provider.calendar
    if day is not None and day not in calendar:
        earlier = calendar[calendar < day]
        nearest = f"The last before it is {earlier[-1]:%Y-%m-%d}" if len(earlier) else "They all come later"
        raise ConfigError(f"{day:%Y-%m-%d} is not among the trading days of {provider.root}. {nearest}.")
    return calendar[-1] if day is None else day


def narrow(dataset: Any, provider: Provider, first: pd.Timestamp, last: pd.Timestamp) -> None:
    """Make these days the test segment, and load the days that their scores need, with the statistics of the fit.

    Where users' own code or an operator with a long memory may need more, the handler keeps its first day.
    """
    if not isinstance(dataset, DatasetH):
        raise ConfigError(f"A {type(dataset).__name__} has no handler to move to another day. Use a DatasetH.")
    handler, window = dataset.handler, False
    if isinstance(handler, Alpha360):
        window = handler.lazy
    elif isinstance(handler, DataHandlerLP):
        handler.learn_processors = []  # they need labels
        if windowed(handler.data_loader):
            window = all(type(each).__module__ == processor.__name__ for each in handler.get_all_processors())
            window &= type(handler).setup_data is DataHandlerLP.setup_data
            # Qlib's reader must misread now whatever it misread in the fit.
            if window and not provider.corrections:
                handler.data_loader = StackedLoader(handler.data_loader)
    dates = {"end_time": last}
    if window and type(dataset) in (DatasetH, TSDatasetH):
        dates["start_time"] = provider.days(first, last, before=getattr(dataset, "step_len", 0))[0]
    dataset.config(handler_kwargs=dates, segments={"test": (first, last)})
    dataset.setup_data(handler_kwargs={"init_type": DataHandlerLP.IT_LS} if isinstance(handler, DataHandlerLP) else {})


def _ago(then: pd.Timestamp, today: pd.Timestamp) -> str:
    days = (today.normalize() - then.normalize()).days
    return "today" if days <= 0 else f"{days:,} day{'s' * (days > 1)} ago"
