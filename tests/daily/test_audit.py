"""The audit passes what is sound and names what is planted, on the simulated market."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from qlib_ext.cli import app
from qlib_ext.data.kinds import KINDS
from qlib_ext.data.provider import Provider, membership
from qlib_ext.data.side import SideStore
from qlib_ext.data.simulate import simulate
from qlib_ext.errors import ConfigError
from qlib_ext.experiments.audit import audit
from qlib_ext.experiments.scramble import copy, scramble
from tests.daily.conftest import SHIPPED
from tests.daily.plants import linear, normaliser, own

pytestmark = pytest.mark.filterwarnings("ignore")
WITH_SIDE_DATA = ("hist_csi300", "intrinsic_csi300")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """With no side data, which is most of the work of copying a market so small."""
    root = tmp_path_factory.mktemp("small") / "data"
    simulate(root, stocks=20, start="2015-06-01", end="2017-02-28")
    shutil.rmtree(root / "side")
    return root


@pytest.fixture
def failures(small, monkeypatch):
    def run(config, root=small):
        monkeypatch.setenv("QLIB_PROVIDER_URI", str(root))
        checks = audit(config, 8)
        failed = {check.name: check.finding for check in checks if not check.passed}
        assert failed or checks[-1].name == "scores"
        return failed

    return run


def moved(config, **segments):
    config["task"]["dataset"]["kwargs"]["segments"] |= segments
    return config


@pytest.fixture(scope="module")
def verdicts():
    """By model and dataset, which is all that is audited: some workflows differ only in their records."""
    return {}


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_workflow_passes(name, shipped, failures, small, market, verdicts):
    config = shipped(name)
    dataset = config["task"]["dataset"]["kwargs"]
    handler = dataset["handler"]["kwargs"]
    # Whole years keep the gaps: validation starts in 2016, however long it was, and ends within a year.
    (_, train_end), (valid_start, valid_end), (test_start, _) = dataset["segments"].values()
    early = pd.DateOffset(years=2016 - valid_start.year)
    late = pd.DateOffset(years=2016 - valid_end.year)
    first, last = train_end + early - pd.Timedelta(days=120), test_start + late + pd.Timedelta(days=45)
    handler |= {"start_time": first, "end_time": last, "fit_start_time": first}
    handler["fit_end_time"] += early
    dataset["segments"] = {
        "train": (first, train_end + early),
        "valid": (valid_start + early, valid_end + late),
        "test": (test_start + late, last),
    }
    if dataset["handler"]["module_path"].startswith("qlib."):  # it takes a tenth of a second for each stock and load
        handler["instruments"] = Provider(small).bins.stocks[:2]

    if (audited := repr((config["task"]["model"], dataset))) not in verdicts:
        verdicts[audited] = failures(config, market if name in WITH_SIDE_DATA else small)
    assert verdicts[audited] == {}


@pytest.mark.parametrize(
    "config",
    [
        linear(["Cumulative($volume)/$volume"], infer_processors=[own("Smooth"), normaliser("2016-10-31")]),
        linear(label="(Ref($close, -2)/Ref($open, -1) - 1)/Std($close/Ref($close, 1), 20)"),
    ],
    ids=["own code", "a label from the next open, scaled by past risk"],
)
def test_a_sound_workflow_passes(config, failures):
    assert failures(config) == {}


# The checks before "scores" all run, so one workflow can hold a leak for each.
PLANTED = {
    "next day": (
        linear(["Ref($close, -1)/$close"]),
        {"features": r"feature looks into the future.*Ref\(\$close, -1\)"},
    ),
    "normaliser": (linear(infer_processors=[normaliser("2017-01-31")]), {"fit dates": "ZScoreNorm.*the test period"}),
    "overlap": (
        moved(linear(), valid=["2016-11-01", "2016-11-29"]),
        {"gaps": "read 2 trading days ahead, and only 1 lie between valid and test, so end valid by 2016-11-28.$"},
    ),
    "same close": (linear(label="Ref($close, -1)/$close - 1"), {"label": "not tradable.*same close"}),
    "operator; same close as a change; normaliser on valid": (
        linear(["$open", "Centred($close)"], "Ref($change, -1)", infer_processors=[normaliser("2016-11-28")]),
        {"features": r"Centred\(\$close\) from 2016-11-30", "label": "not tradable", "fit dates": "the valid period"},
    ),
    "suspensions filled from later days; hidden overlap": (
        linear(["Filled($close)"], "NextWeek($close)/Ref($close, -1)"),
        {"features": r"Filled\(\$close\)", "gaps": "read 6.*train and valid"},
    ),
    "processor; past label": (
        linear(label="$close/$open", infer_processors=[own("Demean")]),
        {"features": "A processor looks into the future.*Demean", "label": "reads no later day"},
    ),
    "month's mean": (linear(infer_processors=[own("Demean", period="M")]), {"features": "after 2016-12-0"}),
    "learning processors": (
        linear(learn_processors=[own("Demean"), own("Demean", group="label")]),
        {"features": "A processor looks", "gaps": "statistics from the future"},
    ),
    "shared day": (moved(linear(), train=["2016-08-01", "2016-11-01"]), {"segments": "train ends on 2016-11-01"}),
    "fit on all days": (linear(model="Greedy"), {"scores": "Greedy sees the future"}),
    "scores scaled by later ones": (linear(model="Standardising"), {"scores": "Standardising sees the future"}),
    "data from elsewhere": (linear(["$open", "Elsewhere($close)"]), {"features": "Nothing can be proved of Else"}),
    "no seed": (linear(model="Unseeded"), {"scores": "two fits on the same data differ"}),
    "constant scores": (linear(model="Constant"), {"scores": "even later scores ignore"}),
}


@pytest.mark.parametrize(("config", "causes"), PLANTED.values(), ids=PLANTED)
def test_a_planted_leak_is_named(config, causes, failures):
    found = failures(config)

    assert all(re.search(cause, found[check]) for check, cause in causes.items()), found


def test_side_data_from_later_days_is_caught_wherever_it_is_kept(failures, market, monkeypatch):
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", str(market / "side"))

    assert "LatestShares sees the future" in failures(linear(model="LatestShares"))["scores"]


def test_the_factors_level_is_a_leak_only_where_it_hides_splits(small, failures, tmp_path):
    def hide(stock, start, bars):
        return bars | {"factor": np.full_like(bars["close"], 0.37)}

    copy(Provider(small), tmp_path / "hidden", hide)

    assert failures(linear(["$close/$factor"])) == {}
    assert "later splits" in failures(linear(["$close/$factor"]), tmp_path / "hidden")["features"]


def test_our_models_need_no_gap_for_the_days_that_their_label_declares(short, failures):
    edges = {"train": ["2016-08-01", "2016-10-31"], "valid": ["2016-11-01", "2016-11-30"]}
    hidden = moved(short("hist_csi300", label=["NextWeek($close)/Ref($close, -1)"]), **edges)
    hidden["qlib_init"] |= linear()["qlib_init"]

    assert "label_days: 6 would drop enough" in failures(hidden)["gaps"]
    hidden["task"]["model"]["kwargs"]["label_days"] = 6
    assert failures(hidden) == {}
    assert list(failures(moved(short("lightgbm_csi300"), **edges))) == ["gaps"]


def test_leaks_are_caught_with_our_handler_and_model_too(short, failures):
    config = short("hist_csi300", features=["Centred($close)/$close"], label=["Ref($close, -1)/$close - 1"])
    config["qlib_init"] |= linear()["qlib_init"]

    assert list(failures(config)) == ["label", "features"]


def test_the_command_gives_the_cause_and_writes_nothing(small, market, files, monkeypatch, tmp_path):
    (tmp_path / "side").mkdir()
    shutil.copy(market / "side" / "shares.parquet", tmp_path / "side")
    monkeypatch.setenv("QLIB_PROVIDER_URI", str(small))
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", str(tmp_path / "side"))
    YAML(typ="safe").dump(linear(), Path("sound.yaml"))
    YAML(typ="safe").dump(PLANTED["same close"][0], Path("leaky.yaml"))
    before = files(small, tmp_path)

    sound, leaky = (CliRunner().invoke(app, ["audit", name, "--stocks", "8"]) for name in ("sound.yaml", "leaky.yaml"))

    assert (sound.exit_code, sound.stdout.splitlines()[-1]) == (0, "sound.yaml passes the audit.")
    assert leaky.exit_code == 1
    assert re.search("FAIL label .* not tradable", leaky.stdout)
    assert str(leaky.exception) == "leaky.yaml fails the audit: label."
    assert files(small, tmp_path) == before
    assert os.environ["QLIB_EXT_SIDE_URI"] == str(tmp_path / "side")


def test_what_cannot_be_audited_is_refused(failures):
    with pytest.raises(ConfigError, match="only daily data"):
        failures(linear(["P($$roewa_q)"]))
    with pytest.raises(ConfigError, match="5 or more trading days in the test segment"):
        failures(moved(linear(), test=["2017-02-27", "2019-12-31"]))
    with pytest.raises(ConfigError, match=r"model cannot be found .*Misspelt"):
        failures(linear(model="Misspelt"))


def test_a_scrambled_copy_has_the_same_past_and_another_future(market, tmp_path):
    real, day = Provider(market), pd.Timestamp("2016-06-15")
    scramble(real, tmp_path / "other", day)
    other, stocks, past = Provider(tmp_path / "other"), pd.Index(real.bins.stocks), real.calendar <= day

    fields = real.bins.fields(stocks[0])
    bars = [provider.read(stocks, fields, real.calendar) for provider in (real, other)]
    for field in fields:
        assert bars[0][field][past].tobytes() == bars[1][field][past].tobytes()
        assert (bars[0][field] == bars[1][field])[~past].mean() < 0.1
    before, after = (membership(provider.spans("csi300"), real.calendar, stocks) for provider in (real, other))
    assert (before == after)[past].all()
    assert (before & ~after).any()
    assert (after & ~before).any()
    for kind in KINDS.keys() - {"splits"}:
        timelines = [SideStore(provider.root).timeline(kind) for provider in (real, other)]
        for when, same in ((day, True), (day + pd.Timedelta(days=1), False)):
            first, second = (timeline.as_of(when).to_csv(index=False) for timeline in timelines)
            assert (sorted(first.splitlines()) == sorted(second.splitlines())) == same, kind
