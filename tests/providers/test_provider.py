import logging
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays

from qlib_ext.data.corrections import Correction
from qlib_ext.data.provider import Provider, membership, spans_of
from qlib_ext.data.repair import repair
from qlib_ext.data.simulate import simulate
from qlib_ext.data.writer import new_provider
from qlib_ext.errors import DataError

FIELDS = ["open", "high", "low", "close", "vwap", "volume", "change", "factor"]
FAULTS = {
    "upper": Correction.FOLDERS,
    "percent": Correction.PERCENT,
    "flat": Correction.FLAT_BARS,
    "volume": Correction.VOLUME,
}
EVERY_FAULT = dict.fromkeys(FAULTS, True)


def everything(root):
    provider = Provider(root)
    return provider.read(provider.spans("all")["stock"], FIELDS, provider.calendar)


def small(root, **options):
    simulate(root, **{"stocks": 24, "start": "2019-01-01", "end": "2020-06-30"} | options)
    return root


def test_read_equals_the_files_in_any_window(market):
    provider = Provider(market)
    stocks = [*provider.spans("all")["stock"], "SH699999"]
    for first, stop in ((0, None), (300, 301), (500, 800)):
        panel = provider.read(stocks, ["close", "absent"], provider.calendar[first:stop])
        expected = np.full((len(provider.calendar), len(stocks)), np.nan, np.float32)
        listed = np.zeros(expected.shape, bool)
        for column, stock in enumerate(stocks[:-1]):
            start, *values = np.fromfile(market / "features" / stock.lower() / "close.day.bin", "<f4")
            expected[int(start) :, column][: len(values)] = values
            listed[int(start) :, column][: len(values)] = True
        np.testing.assert_array_equal(panel["close"], expected[first:stop])
        np.testing.assert_array_equal(panel.listed, listed[first:stop])
        assert np.isnan(panel["absent"]).all()


@settings(derandomize=True, max_examples=25, deadline=None)
@given(arrays(bool, (9, 3)))
def test_spans_and_membership_are_inverses(member):
    days, stocks = pd.bdate_range("2020-01-01", periods=9), pd.Index(["A", "B", "C"])
    np.testing.assert_array_equal(membership(spans_of(member, days, stocks), days, stocks), member)


def test_a_read_past_the_limit_is_refused(market):
    provider = Provider(market)
    with pytest.raises(DataError, match="200,000,000 stock-days"):
        provider.read(["SH600000"] * 250_000, ["close"], provider.calendar)


def test_a_cut_file_is_named(copy):
    (copy / "features" / "sh600003" / "open.day.bin").write_bytes(b"\0" * 7)
    with pytest.raises(DataError, match=r"sh600003/open\.day\.bin is cut off"):
        Provider(copy).series("SH600003", "open")


@pytest.mark.parametrize("names", [*combinations(FAULTS, 1), ("flat", "volume"), tuple(FAULTS)], ids="+".join)
def test_each_convention_is_told_and_undone(tmp_path, spoil, names):
    sound = everything(root := small(tmp_path / "data"))
    spoil(root, **dict.fromkeys(names, True))
    assert Provider(root).corrections == tuple(FAULTS[name] for name in names)
    for field, values in everything(root).fields.items():
        np.testing.assert_allclose(values, sound[field], rtol=3e-7 if field in ("volume", "change") else 0)


@pytest.mark.parametrize(
    ("before", "after", "volume", "unadjusted"),
    [
        (1.2345, 1.2567, lambda shares, factor: shares, True),
        (1.2345, 1.2567, lambda shares, factor: shares / 100, True),
        (1, 2, lambda shares, factor: shares, True),
        (1.2345, 1.2567, lambda shares, factor: shares / factor, False),
        (1.2345, 2.469, lambda shares, factor: np.rint(shares / factor), False),
        (1, 2, lambda shares, factor: shares // 100 * 100 / factor, False),
        (1.2345, 1.2345, lambda shares, factor: shares, False),
    ],
    ids=["shares", "lots", "round split", "adjusted", "adjusted and rounded", "adjusted lots", "nothing to adjust"],
)
def test_how_volume_is_judged(tmp_path, before, after, volume, unadjusted):
    rng = np.random.default_rng(0)
    factor = np.repeat([before, after], 20)
    with new_provider(tmp_path / "data", pd.bdate_range("2020-01-01", periods=40)) as writer:
        for stock in range(600000, 600020):
            shares = np.rint(rng.lognormal(14, 0.4, 40) * factor)
            writer.bars(f"SH{stock}", 0, {"volume": volume(shares, factor), "factor": factor})
    assert Provider(tmp_path / "data").corrections == ((Correction.VOLUME,) if unadjusted else ())


@pytest.mark.parametrize("seed", range(4))
def test_sound_providers_need_no_correction(tmp_path, seed):
    assert Provider(small(tmp_path / "data", seed=seed, start=f"{2020 - seed}-03-01")).corrections == ()


def test_an_occasional_bar_without_volume_is_served_as_it_is(copy):
    for field in ("volume", "open", "high", "low", "close"):
        values = np.fromfile(path := copy / "features" / "sh600000" / f"{field}.day.bin", "<f4")
        values[[10, 50]] = 0 if field == "volume" else 1
        values.tofile(path)
    provider = Provider(copy)
    assert provider.corrections == ()
    assert provider.series("SH600000", "volume")[1][9] == 0 and provider.series("SH600000", "close")[1][9] == 1


@pytest.mark.parametrize("faults", [{}, EVERY_FAULT], ids=["sound", "dump"])
def test_later_bars_change_no_earlier_value(copy, spoil, faults):
    before = everything(spoil(copy, **faults))
    noise = np.random.default_rng(0).uniform(0.5, 2, len(before.days))
    for path in copy.glob("features/*/*.bin"):
        values = np.fromfile(path, "<f4")
        later = values[1 + max(300 - int(values[0]), 0) :]
        later *= noise[: len(later)]
        later[-100:] = np.nan
        values.tofile(path)
    for field, values in everything(copy).fields.items():
        np.testing.assert_array_equal(values[:300], before[field][:300])


def test_corrections_are_logged_once(tmp_path, spoil, caplog):
    root = spoil(small(tmp_path / "data"), percent=True)
    with caplog.at_level(logging.INFO):
        everything(root), everything(root)
    assert caplog.text.count("change in percent") == 1


def test_a_repaired_copy_gives_the_same_bits_and_needs_no_correction(tmp_path, spoil, contents):
    source = spoil(small(tmp_path / "data"), **EVERY_FAULT)
    (source / "features" / "SH600000" / "close.1min.bin").write_bytes(b"minutes")
    (source / "calendars" / "day_future.txt").write_text("2031-01-02\n")
    (source / "financial" / "sh600000").mkdir(parents=True)
    (source / "financial" / "sh600000" / "roewa_q.data").write_bytes(b"point in time")
    before = contents(source)

    dest = tmp_path / "repaired"
    assert repair(source, dest) == tuple(FAULTS.values())

    assert contents(source) == before and Provider(dest).corrections == ()
    copied = contents(dest)
    assert set(copied) == {name.lower() if name.startswith("features") else name for name in before}
    assert all(copied[name] == before[name] for name in before if not name.startswith("features"))
    as_it_is = everything(source)
    assert all(values.tobytes() == as_it_is[field].tobytes() for field, values in everything(dest).fields.items())


def test_repairing_a_sound_provider_changes_no_byte(tmp_path, contents):
    assert repair(small(tmp_path / "data"), tmp_path / "repaired") == ()
    assert contents(tmp_path / "repaired") == contents(tmp_path / "data")


@pytest.mark.parametrize("dest", ["data", "data/inner", "taken"])
def test_repair_writes_only_to_a_new_folder_outside_the_source(tmp_path, contents, dest):
    small(tmp_path / "data", start="2020-03-01")
    (tmp_path / "taken").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(DataError, match=r"[Cc]hoose a"):
        repair("data", dest)
    assert contents(tmp_path) == before
