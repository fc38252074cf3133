"""The leak audit: run a small workflow on copies of the data whose futures differ, and see that the past does not."""

import logging
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from qlib.data.dataset.handler import DataHandlerLP

from qlib_ext.data.provider import Provider
from qlib_ext.errors import ConfigError
from qlib_ext.experiments.audit_trial import Trial, World, own_side_data
from qlib_ext.experiments.scramble import jump, scramble
from qlib_ext.host.expressions import reach
from qlib_ext.host.task import part
from qlib_ext.models.base import RankingModel
from qlib_ext.models.inputs.labels import label_reaches
from qlib_ext.models.inputs.segments import between

# In standard deviations of a column. Networks round differently when later members change the shape of a batch.
DATA_TOLERANCE, SCORE_TOLERANCE = 1e-5, 1e-3
NAMES_SHOWN = 3
RAW, LEARN = DataHandlerLP.DK_R, DataHandlerLP.DK_L


@dataclass(frozen=True)
class Check:
    """``finding`` says what was shown or, if the check did not pass, the cause and the remedy."""

    name: str
    passed: bool
    finding: str


def audit(config: Mapping[str, Any], stocks: int) -> list[Check]:
    """Audit a workflow on about ``stocks`` stocks of its data. Neither that data nor a store of runs is written.

    Checks that a failure has made pointless are left out. This starts Qlib anew, and seeds the global generators.
    """
    provider = _provider(config)
    with _quiet():  # importing Qlib's models prints
        trial = Trial.of(config, provider, stocks)
    if not (order := _order(trial)).passed:
        return [order]
    with tempfile.TemporaryDirectory(prefix="qlib-ext-audit-") as scratch, _quiet():
        folder = Path(scratch)
        hides_splits = trial.write_sample(provider, folder / "real")
        with own_side_data():
            sample = Provider(folder / "real")
            for number, cut in enumerate(trial.cuts):
                scramble(sample, folder / f"other{number}", cut)
            jumps = jump(sample, folder / "jump", trial.cuts[1], hides_splits)
            real, *others, jumped = (World(trial, folder / name) for name in ("real", "other0", "other1", "jump"))
            ahead = _label_reach(trial, real, others, RAW)
            checks = [order, _fit_dates(trial, real), _tradable(trial, real, jumped, jumps, ahead)]
            checks += [_gaps(trial, real, others, ahead), _features(trial, real, others, jumped)]
            if all(check.passed for check in checks):
                checks.append(_scores(trial, real, others))
    return checks


def _provider(config: Mapping[str, Any]) -> Provider:
    uri, dataset = part(config, "qlib_init", "provider_uri"), repr(config["task"]["dataset"])
    if (isinstance(uri, Mapping) and set(uri) != {"day"}) or re.search(r"\$\$|'\d*min'", dataset):
        raise ConfigError("The audit can scramble only daily data, but this workflow reads minutes or $$ financials.")
    return Provider(part(uri, "day") or uri or None)


def _order(trial: Trial) -> Check:
    for (earlier, first), (later, second) in pairwise(trial.segments.items()):
        if first[-1] >= second[0]:
            return Check(
                "segments",
                False,
                f"The segments overlap or are out of order: {earlier} ends on {first[-1]:%Y-%m-%d}, and {later} "
                f"starts on {second[0]:%Y-%m-%d}. End each before the next starts.",
            )
    return Check("segments", True, f"{', '.join(trial.segments).capitalize()} follow each other and share no day.")


def _fit_dates(trial: Trial, real: World) -> Check:
    processors: list[Any] = getattr(real.dataset.handler, "get_all_processors", list)()
    dated = [processor for processor in processors if hasattr(processor, "fit_end_time")]
    for processor in dated:
        end = between("fit", None, processor.fit_end_time).end
        if seen := [name for name, days in trial.segments.items() if name != "train" and days[0] <= end]:
            return Check(
                "fit dates",
                False,
                f"{type(processor).__name__} is fitted up to {processor.fit_end_time}, so it has seen the {seen[-1]} "
                f"period. Set fit_end_time to {trial.segments['train'][-1]:%Y-%m-%d}, where train ends.",
            )
    names = ", ".join(type(processor).__name__ for processor in dated)
    return Check(
        "fit dates", True, f"Fitted before validation and test: {names}." if dated else "No processor has any."
    )


def _tradable(trial: Trial, real: World, jumped: World, jumps: pd.Series, ahead: int) -> Check:
    """A score needs its day's close, so no order based on it can earn the move from that close to the next open."""
    day, label = trial.cuts[1], _label_text(real)
    for key in (RAW, LEARN):
        before, after = (world.rows("label", key, day, day).astype(float) for world in (real, jumped))
        moves = (after - before).dropna(how="all")
        moves = np.sign(moves.where(moves.abs() > DATA_TOLERANCE * before.std(), 0))
        along = moves.mul(np.sign(jumps[moves.index.get_level_values("instrument").str.upper()].to_numpy() - 1), axis=0)
        # A label that is only scaled by the day's price moves too, but not always in the direction of the jump.
        if (along.sum().abs() > np.maximum(0.9 * along.abs().sum(), len(along) / 4)).any():
            return Check(
                "label",
                False,
                f"The label{label} is not tradable: it starts at the same close that the score needs, and so counts "
                "a move that no order can earn. Start it a day later, as Ref($close, -2)/Ref($close, -1) - 1 does.",
            )
    if not ahead:
        return Check("label", False, f"The label{label} reads no later day of the data, so it is no future return.")
    return Check("label", True, f"The label{label} is tradable: it starts after the close that the score needs.")


def _gaps(trial: Trial, real: World, others: list[World], raw_ahead: int) -> Check:
    """Labels near the end of a segment read days after it, unless the model leaves them out."""
    ahead = max(raw_ahead, _label_reach(trial, real, others, LEARN))
    if ahead > raw_ahead + len(trial.shown):
        return Check(
            "gaps",
            False,
            f"After the processors ({_processors(real)}), labels from {ahead} trading days back change with later "
            "prices. A processor takes statistics from the future: fit it on the train segment alone.",
        )
    model, calendar = real.new_model(), Provider(real.root).calendar
    ours = isinstance(model, RankingModel)
    cut = max(label_reaches(real.dataset.handler, 1, model.training["label_days"])) if ours else 0
    faults = []
    for (earlier, first), (later, second) in pairwise(trial.segments.items()):
        start = calendar.get_loc(second[0])
        if (gap := start - calendar.get_loc(first[-1]) - 1) + cut < ahead:
            faults.append(
                f"only {gap} lie between {earlier} and {later}, so end {earlier} by "
                f"{calendar[max(start - 1 - ahead + cut, 0)]:%Y-%m-%d}"
            )
    own = f"{type(model).__name__} drops the labels of a segment's last {cut} days itself"
    if faults:
        finding = f"Labels overlap the next segment. They read {ahead} trading days ahead, and {'; '.join(faults)}."
        return Check("gaps", False, finding + f" {own}; label_days: {ahead} would drop enough." * ours)
    return Check("gaps", True, f"Labels read {ahead} trading days ahead; {own if ours else 'the gaps cover that'}.")


def _features(trial: Trial, real: World, others: list[World], jumped: World) -> Check:
    first, reacted = trial.shown[0], set()
    for cut, other in zip(trial.cuts, others, strict=True):
        moved = _moved(real.features, other.features, both_only=True)
        reacted |= set(moved.columns[moved.any()])
        moved = _moved(*(_until(world.features, cut) for world in (real, other)))
        if not moved.any(axis=None):
            learnt = (world.rows("feature", LEARN, first, cut) for world in (real, other))
            moved = _moved(*learnt, both_only=True)  # rows go missing with their labels
        if moved.any(axis=None):
            raw = _moved(*(world.rows("feature", RAW, first, cut) for world in (real, other)))
            moved, cause = (raw, "A feature looks") if raw.any(axis=None) else (moved, "A processor looks")
            among = "" if moved is raw else f" (one of {_processors(real)})"
            return Check(
                "features",
                False,
                f"{cause} into the future{among}: scrambling the data after {cut:%Y-%m-%d} changes "
                f"{_feature_texts(real, moved.columns[moved.any()])} from {_first_day(moved):%Y-%m-%d} or before.",
            )
    scaled = (world.rows("feature", RAW, trial.cuts[1], trial.cuts[1]) for world in (real, jumped))
    if (moved := _moved(*scaled, both_only=True)).any(axis=None):
        return Check(
            "features",
            False,
            f"A feature reads the level of $factor, which in this data tells of later splits: "
            f"{_feature_texts(real, moved.columns[moved.any()])}. Use adjusted prices, or ratios of the factor.",
        )
    numbers = real.features.groupby("datetime")
    differs = (numbers.max() > numbers.min()).any()
    expressions = _expressions(real, "feature")
    deaf = [name for name in differs.index[differs] if name not in reacted]
    # A feature that looks far back need not change so soon after a cut.
    if deaf := [name for name in deaf if "$" not in expressions.get(name, "") or reach(expressions[name])[0] < 2]:
        return Check(
            "features",
            False,
            f"Nothing can be proved of {_feature_texts(real, deaf)}: no value changes with the scrambled data, so it "
            "comes from elsewhere. Put it in the provider as a field, or import it as side data.",
        )
    return Check("features", True, f"None of {real.features.shape[1]} changes up to {_cuts(trial)}.")


def _scores(trial: Trial, real: World, others: list[World]) -> Check:
    model = real.fit()
    scores = real.scores(model)
    # If the first cut leaves the fit as it is, so does the second, which is later.
    for cut, other, fitted in zip(trial.cuts, others, (others[0].fit(), model), strict=True):
        again = other.scores(fitted)
        if (moved := _moved(_until(scores, cut), _until(again, cut), tolerance=SCORE_TOLERANCE)).any(axis=None):
            if _moved(scores, real.scores(real.fit()), tolerance=SCORE_TOLERANCE).any(axis=None):
                return Check("scores", False, "Nothing can be proved: two fits on the same data differ. Fix its seed.")
            return Check(
                "scores",
                False,
                f"{type(model).__name__} sees the future: scrambling the data after {cut:%Y-%m-%d} changes "
                f"{moved.any(axis=1).sum():,} scores up to that day, from {_first_day(moved):%Y-%m-%d} or before. "
                "The dataset's features do not change, so look at what else the model reads to fit or to score.",
            )
        if not _moved(scores, again, tolerance=SCORE_TOLERANCE, both_only=True).any(axis=None):
            return Check(
                "scores",
                False,
                "Nothing can be proved: even later scores ignore the scrambled data. If the short fit is to blame, "
                "raise --stocks.",
            )
    return Check("scores", True, f"After a short fit none changes up to {_cuts(trial)}; later ones do.")


def _label_reach(trial: Trial, real: World, others: list[World], key: str) -> int:
    """The trading days that labels read ahead, as measured: an operator or a processor need not declare them."""
    calendar, first, ahead = Provider(real.root).calendar, real.dataset.segments["train"][0], 0
    labels = real.rows("label", key, first, trial.cuts[1])
    for cut, other in zip(trial.cuts, others, strict=True):
        moved = _moved(_until(labels, cut), other.rows("label", key, first, cut))
        if moved.any(axis=None):
            ahead = max(ahead, calendar.get_loc(cut) + 1 - calendar.get_loc(_first_day(moved)))
    return ahead


def _moved(
    real: pd.DataFrame, other: pd.DataFrame, *, tolerance: float = DATA_TOLERANCE, both_only: bool = False
) -> pd.DataFrame:
    """Which cells differ. A missing value or row differs from one that is there, unless ``both_only``."""
    real, other = real.align(other, join="inner" if both_only else "outer")
    a, b = (frame.to_numpy(float, na_value=np.nan) for frame in (real, other))
    spread = np.nan_to_num(np.nanstd(np.where(np.isfinite(a), a, np.nan), axis=0))
    with np.errstate(invalid="ignore"):  # NumPy 1 takes no array as atol
        same = np.isclose(a, b, rtol=1e-6, atol=0, equal_nan=True) | (np.abs(a - b) <= tolerance * spread)
    return pd.DataFrame(~same, real.index, real.columns)


def _until(frame: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    return frame[frame.index.get_level_values("datetime") <= day]


def _first_day(moved: pd.DataFrame) -> pd.Timestamp:
    return moved.index[moved.any(axis=1)].get_level_values("datetime").min()


def _cuts(trial: Trial) -> str:
    return f"the day after which the data is scrambled, {trial.cuts[0]:%Y-%m-%d} or {trial.cuts[1]:%Y-%m-%d}"


def _expressions(world: World, group: str) -> dict[str, str]:
    """By column, where the loader tells them."""
    fields = part(getattr(getattr(world.dataset.handler, "data_loader", None), "fields", None), group)
    return {} if fields is None else dict(zip(fields[1], fields[0], strict=True))


def _label_text(world: World) -> str:
    return "".join(f" {expression}" for expression in list(_expressions(world, "label").values())[:1])


def _feature_texts(world: World, names: Any) -> str:
    expressions = _expressions(world, "feature")
    shown = [f"{name} = {expressions[name]}" if expressions.get(name, name) != name else str(name) for name in names]
    return ", ".join(shown[-NAMES_SHOWN:]) + f" and {len(shown) - NAMES_SHOWN} more" * (len(shown) > NAMES_SHOWN)


def _processors(world: World) -> str:
    return ", ".join(type(processor).__name__ for processor in world.dataset.handler.get_all_processors())


@contextmanager
def _quiet() -> Iterator[None]:
    """What short fits on scrambled data print, log and warn of says nothing about the user's own runs."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(disabled)
