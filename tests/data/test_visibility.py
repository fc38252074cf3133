"""The graphs against their definition in exact integers, and against ts2vg."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qlib_ext.data import visibility
from qlib_ext.data.provider import Provider
from qlib_ext.data.visibility import SERIES, adjacency, bar_links, links, read_links
from qlib_ext.data.visibility_statistics import STATISTICS, statistics
from qlib_ext.errors import ConfigError

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)
# Steps of a few ticks make exact ties common; None is a suspension.
walks = st.lists(st.none() | st.integers(-3, 3), min_size=2, max_size=64)


def ticks(steps, start=500):
    path = start + np.cumsum([step or 0 for step in steps])
    return np.where([step is None for step in steps], np.nan, path)


def brute_force(values):
    known = {day: int(value) for day, value in enumerate(values) if value == value}
    matrix = np.zeros((len(values),) * 2, bool)
    for i, j in combinations(known, 2):
        between = (k for k in range(i + 1, j) if k in known)
        matrix[i, j] = matrix[j, i] = all(
            (known[k] - known[i]) * (j - i) < (known[j] - known[i]) * (k - i) for k in between
        )
    return matrix


def graph(values):
    return adjacency(links(values[:, None], len(values))[:, 0])


@quick
@given(walks, st.integers(200, 20_000), st.floats(0.01, 100))
def test_graphs_of_tick_prices_are_exact_also_after_float32_and_an_adjustment_factor(steps, start, factor):
    path = ticks(steps, start)
    stored = (path / 100).astype(np.float32)

    for values in (path, stored, stored * np.float32(factor), (path / 100 * factor).astype(np.float32)):
        np.testing.assert_array_equal(graph(values), brute_force(path))


@quick
@given(walks, st.integers(-100, 5000), st.floats(1e-3, 1e6), st.integers(-1, 20))
def test_shifting_scaling_and_adding_a_line_change_nothing(steps, shift, scale, slope):
    path = ticks(steps)

    moved = (path + shift + slope * np.arange(len(path))) * scale

    np.testing.assert_array_equal(graph(moved.astype(np.float32)), graph(path))


@pytest.mark.parametrize("window", [2, 20, 32, 33, 64])
def test_each_window_is_cut_from_the_same_words_whatever_the_threads_and_blocks(window, monkeypatch):
    monkeypatch.setattr(visibility, "THREAD_CELLS", 100)
    monkeypatch.setattr("qlib_ext.data.threads.thread_count", lambda: 3)
    random = np.random.default_rng(window)
    # Bowls link their rims, which fills a word's last bit.
    paths = (
        900 + random.integers(-2, 3, (90, 600)).cumsum(0) + (np.arange(90)[:, None] - 45) ** 2 * (np.arange(600) % 2)
    )
    paths = np.where(random.random(paths.shape) < 0.05, np.nan, paths)

    words = links((paths / 100).astype(np.float32), window)

    for first, column in ((0, 0), (13, 511), (7, 512), (90 - window, 599)):
        cut = slice(first, first + window)
        np.testing.assert_array_equal(adjacency(words[cut, column]), brute_force(paths[cut, column]))
    assert (words >> window - 1 & 1).any()
    np.testing.assert_array_equal(words[:50], links((paths[:50] / 100).astype(np.float32), window))


@pytest.mark.parametrize("window", [20, 60])
def test_graphs_equal_ts2vgs_where_there_are_no_ties(window):
    ts2vg = pytest.importorskip("ts2vg")
    for path in 10 * np.exp(np.random.default_rng(0).normal(0, 0.02, (50, window)).cumsum(1)):
        np.testing.assert_array_equal(graph(path), ts2vg.NaturalVG().build(path).adjacency_matrix())


def test_ties_block_and_a_day_without_a_value_neither_links_nor_blocks():
    def words(*values):
        return links(np.array(values, np.float32)[:, None], 20)[:, 0].tolist()

    assert words(1.1, 1.2, 1.3) == words(0, 0, 0) == [0b1, 0b11, 0b11]
    assert words(1, np.nan, 1) == words(1, np.inf, 1) == words(1, -np.inf, 1) == [0b1, 0, 0b101]
    with pytest.raises(ConfigError, match="2 to 64 days"):
        links(np.ones((70, 1)), 65)


def test_amount_is_the_providers_else_from_vwap_else_from_the_bar():
    random = np.random.default_rng(0)
    bars = dict(zip(visibility.FIELDS, random.uniform(1, 2, (7, 40, 3)), strict=True))
    bars["amount"][:, 1:] = bars["vwap"][:, 2] = np.nan
    typical = (bars["high"] + bars["low"] + bars["close"]) / 3
    expected = [bars["amount"][:, 0], (bars["vwap"] * bars["volume"])[:, 1], (typical * bars["volume"])[:, 2]]

    words = bar_links(bars, 20)

    np.testing.assert_array_equal(words[..., -1], links(np.stack(expected, 1), 20))
    for position, name in enumerate(SERIES[:-1]):
        np.testing.assert_array_equal(words[..., position], links(bars[name], 20))


def test_reading_pads_the_days_before_the_calendar(market, monkeypatch):
    monkeypatch.setattr("qlib_ext.data.panel.BLOCK_STOCKS", 7)
    provider = Provider(market)
    stocks, days = provider.spans("all")["stock"][:20], provider.calendar[5:40]

    words = read_links(provider, stocks, days, 20)

    assert not words[:14].any()
    whole = provider.read(stocks, visibility.FIELDS, provider.calendar[:40])
    np.testing.assert_array_equal(words[14:], bar_links(whole.fields, 20))


@quick
@given(walks, st.integers(0, 5))
def test_statistics_equal_those_of_the_adjacency_matrix(steps, earlier):
    window, path = len(steps), ticks([1] * earlier + steps)
    matrix = brute_force(path[earlier:]).astype(float)
    degrees, ages, (i, j) = matrix.sum(0), np.arange(window)[::-1], np.nonzero(np.triu(matrix))
    known = np.isfinite(path[earlier:]).sum()
    expected = np.full(len(STATISTICS), np.nan)
    if len(i):
        with np.errstate(invalid="ignore"):
            clustering = np.trace(matrix @ matrix @ matrix) / (degrees @ (degrees - 1))
        expected[:4] = degrees[-1], (ages * matrix[-1]).max(), matrix.sum() / known / (known - 1), (j - i).mean()
        expected[4:] = degrees @ ages / degrees.sum(), degrees.max(), degrees[::-1].argmax(), clustering

    found = statistics(links(path[:, None], window)[..., None], window, np.array([len(path) - 1]), np.array([0]))

    np.testing.assert_allclose(found[0, :, 0], expected, rtol=1e-6)
