from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.experiments.validation import validation_days
from qlib_ext.experiments.windows import dates, segments_of, walk

CALENDAR = pd.bdate_range("2010-01-01", "2020-12-31")
FIRST = {"train": range(10, 500), "valid": range(500, 700), "test": range(700, 1500)}


def task(**segments):
    return {"dataset": {"kwargs": {"segments": segments}}}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 300), st.sampled_from("dmy"), st.booleans(), st.integers(0, 30), st.booleans())
def test_windows_tile_the_test_period_and_no_label_reaches_the_next_segment(length, unit, sliding, purge, validated):
    first = {name: span for name, span in FIRST.items() if validated or name != "valid"}

    windows = walk(first, CALENDAR, f"{length}{unit}", sliding, purge)

    assert [day for window in windows for day in window["test"]] == list(first["test"])
    for window in windows:
        spans = list(window.values())
        assert all(early[-1] + purge < late[0] for early, late in pairwise(spans))
        assert window["test"][0] - spans[-2][-1] == windows[0]["test"][0] - list(windows[0].values())[-2][-1]
        assert len(window["train"]) == len(windows[0]["train"]) if sliding else window["train"][0] == 10


def test_yearly_windows_start_with_the_years_and_an_open_end_is_the_datas():
    first = segments_of(task(train=["2010", "2016"], test=[date(2017, 1, 1), "None"]), CALENDAR)

    tests = [dates(window, CALENDAR)["test"] for window in walk(first, CALENDAR, "1Y", False, 0)]

    assert tests[0] == [date(2017, 1, 2), date(2017, 12, 29)]
    assert tests[-1] == [date(2020, 1, 1), date(2020, 12, 31)]
    assert len(tests) == 4


@pytest.mark.parametrize(
    ("first", "step", "purge", "message"),
    [
        (FIRST, "0d", 0, "cannot be read"),
        (FIRST, "weekly", 0, "cannot be read"),
        (FIRST, "1y", 200, "leaves nothing of the valid"),
        (FIRST | {"valid": range(400, 700)}, "1y", 0, "follow one another"),
    ],
)
def test_what_cannot_roll_is_refused(first, step, purge, message):
    with pytest.raises(ConfigError, match=message):
        walk(first, CALENDAR, step, False, purge)


@pytest.mark.parametrize(
    ("test", "message"), [(None, "two dates"), (["x", "y"], "two dates"), (["2030", None], "no trad")]
)
def test_a_bad_segment_is_named(test, message):
    with pytest.raises(ConfigError, match=f"test segment.*{message}"):
        segments_of(task(train=["2010", "2016"], test=test), CALENDAR)


@pytest.mark.parametrize("judged", [1, 20])
def test_validation_returns_share_no_day_with_any_training_label_or_with_the_test(judged):
    other = {"train": range(560), "valid": range(560, 720)}

    days = CALENDAR.get_indexer(validation_days([FIRST, other], [1, 20], judged, 700, CALENDAR))

    # A day's return is made of the changes from two days later on.
    trained = {day + ahead for day in other["train"] for ahead in range(2, 22)}
    free = [day for day in range(560, 700) if day + 2 not in trained and day + judged + 1 < 700]
    np.testing.assert_array_equal(days, free)


def test_validation_segments_that_do_not_meet_are_refused():
    with pytest.raises(DataError, match="share 0 days"):
        validation_days([FIRST, {"train": range(700), "valid": range(700, 800)}], [1, 1], 1, 800, CALENDAR)
