"""What every model promises, in each way that it can read history."""

import pickle
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qlib.workflow import R

from qlib_ext import models
from qlib_ext.data.provider import Provider
from qlib_ext.data.writer import new_provider
from qlib_ext.errors import ConfigError, DataError, TrainingError
from qlib_ext.experiments.scramble import scramble
from qlib_ext.handlers import VisibilityGraph

NORMALISED = [{"class": "RobustZScoreNorm", "kwargs": {"fields_group": "feature"}}]
TINY = {"hidden_size": 8, "n_epochs": 1, "horizons": [5], "GPU": -1}
WIDE = {"train_instruments": "all", "features": ["EMA($close, 60)/$close"]}
CASES = {
    "shared, imported": ({"stretch": 16}, WIDE),
    "shared, derived": ({}, {"concepts": "derived", "caps": False}),
    "window": (
        {"history": "window", "groups": 1, "num_layers": 1},
        {"infer_processors": NORMALISED, "features": WIDE["features"]},
    ),
}
FEW_STEPS = {"epoch_steps": 5, "groups": 2}
OWN_CASES = {
    "HIST": CASES
    | {"shared, imported": ({"stretch": 16, "centre": True, "discount_common": 0.5, "jitter": 0.4}, WIDE)},
    "VGCNN": {
        "bars": (FEW_STEPS, WIDE),
        "graphs": (FEW_STEPS, {"kind": VisibilityGraph, "window": 60, "drop_suspended": False}),
    },
    "HISTHyperGCN": {"shared, derived": CASES["shared, derived"], "window": CASES["window"]},
    "FactorGCL": {
        "tempered": ({"stretch": 16, "common_weight": 0.5, "neutralise": 0.25}, WIDE),
        "window": CASES["window"],
    },
}


@pytest.fixture(params=[(name, case) for name in models.__all__ for case in OWN_CASES.get(name, CASES)], ids=" ".join)
def case(request, dataset):
    name, case = request.param
    options, handler = OWN_CASES.get(name, CASES)[case]
    return (lambda: getattr(models, name)(**TINY | options)), (lambda **more: dataset(**handler | more))


def fitted(case):
    model, data = (make() for make in case)
    model.fit(data)
    return model, data


@pytest.fixture(scope="module")
def fits():
    return {}


@pytest.fixture
def first_fit(request, case, fits):
    """The case's model, fitted once on the unchanged market, and a fresh dataset."""
    key = request.node.callspec.params["case"]
    if key not in fits:
        fits[key] = fitted(case)[0]
    return fits[key], case[1]()


def assert_same(ours, theirs):
    pd.testing.assert_series_equal(ours, theirs, rtol=0, atol=2e-6)


@pytest.fixture(scope="module")
def other_future(market, tmp_path_factory):
    """Gives a copy of the market with other prices, members and side data after a day."""

    @cache
    def copy(day):
        root = tmp_path_factory.mktemp("other")
        scramble(Provider(market), root, pd.Timestamp(day))
        return root

    return copy


def test_scores_cover_the_inference_rows_wherever_the_segment_starts(first_fit):
    model, data = first_fit

    scores = model.predict(data)

    pd.testing.assert_index_equal(scores.index, data.prepare("test", col_set="label").index)
    assert np.isfinite(scores).all()
    assert scores.groupby("datetime").std().min() > 0
    for first, last in (("2017-01-18", "2017-02-28"), ("2017-02-03", "2017-02-03")):
        assert_same(model.predict(data, slice(first, last)), scores.loc[first:last])
    data.config(handler_kwargs={"start_time": "2017-02-28"}, segments={"test": ("2017-02-28", "2017-02-28")})
    data.setup_data(handler_kwargs={"init_type": "load_state"})  # as Qlib's PredUpdater does
    assert_same(model.predict(data), scores.loc["2017-02-28":])


@pytest.mark.parametrize("day", ["2016-11-30", "2017-01-17"])
def test_nothing_after_a_day_changes_the_fit_or_a_score_up_to_it(case, first_fit, day, other_future, use_provider):
    model, data = first_fit
    scores = model.predict(data, slice("2016-11-01", None))
    use_provider(other_future(day))

    other, other_data = fitted(case)
    other_scores = other.predict(other_data, slice("2016-11-01", None))

    assert other.weights == model.weights
    assert other.curves == model.curves
    assert_same(other_scores.loc[:day], scores.loc[:day])
    assert (other_scores - scores).abs().max() > 1e-3


def test_a_provider_that_ends_on_a_day_gives_that_days_scores(first_fit, market, tmp_path, use_provider):
    """Its files end at each stock's last bar, so a stock that is suspended on that day looks delisted."""
    model, data = first_fit
    scores, provider = model.predict(data), Provider(market)
    panel = provider.read(provider.spans("all")["stock"], ["close"], provider.days("2016-12-30", "2017-01-31"))
    suspended = pd.DataFrame(panel.listed & np.isnan(panel["close"]), panel.days, panel.stocks)
    day = next(day for day in panel.days[1:] if suspended.loc[day, scores[day].index].any())
    calendar = provider.calendar[provider.calendar <= day]
    with new_provider(tmp_path / "then", calendar) as writer:
        last = {}
        for stock in panel.stocks:
            start, closes = provider.series(stock, "close")
            if len(bars := np.flatnonzero(~np.isnan(closes[: max(len(calendar) - start, 0)]))):
                last[stock] = calendar[start + bars[-1]]
                for field in provider.bins.fields(stock):
                    writer.series(stock, field, start, provider.series(stock, field)[1][: bars[-1] + 1])
        for name in ("all", "csi300"):
            spans = provider.spans(name).query("stock in @last")
            writer.market(name, spans.assign(end=spans["end"].clip(upper=spans["stock"].map(last))))
        shutil.copytree(market / "side", writer.root / "side")
    use_provider(tmp_path / "then")

    live = model.predict(pickle.loads(pickle.dumps(data)), slice(day, day))

    assert 0 < len(live) < len(scores[day])
    assert_same(live, scores.loc[live.index])


def test_no_training_label_reads_past_its_segment(case, first_fit, other_future, use_provider):
    model, _ = first_fit
    use_provider(other_future("2016-10-31"))

    other, _ = fitted(case)

    assert other.weights == model.weights
    assert other.curves != model.curves


def test_a_run_records_the_fit_and_reloads_in_a_new_process(dataset, market):
    """One process reloads every model, since starting it takes longer than the rest."""
    data, stored = dataset(**WIDE), {}
    for name in models.__all__:
        history, steps = ("window", FEW_STEPS) if name == "VGCNN" else ("shared", {})
        model = stored[name] = getattr(models, name)(**TINY | steps | {"n_epochs": 2, "n_seeds": 2})
        with R.start():
            model.fit(data)
            recorder = R.get_recorder()
        for curves, suffix in zip(model.curves, ("", "_seed1"), strict=True):
            for curve, values in curves.items():
                logged = recorder.client.get_metric_history(recorder.id, curve + suffix)
                assert [point.value for point in logged] == values, name
        assert recorder.list_tags().items() >= {"history": history, "train_universe": "all"}.items(), name
    Path("stored.pkl").write_bytes(pickle.dumps((stored, data)))
    script = (
        "import pickle, sys, qlib; qlib.init(provider_uri=sys.argv[1]);"
        "stored, data = pickle.load(open('stored.pkl', 'rb'));"
        "[model.predict(data).to_pickle(f'{name}.pkl') for name, model in stored.items()]"
    )

    subprocess.run([sys.executable, "-c", script, str(market)], check=True, capture_output=True)

    for name, model in stored.items():
        assert_same(pd.read_pickle(f"{name}.pkl"), model.predict(data))


@pytest.mark.parametrize("name", models.__all__)
def test_misuse_gets_one_clear_error(name, dataset):
    kind = getattr(models, name)
    for options, message in (
        ({"n_epoch": 1}, 'no option "n_epoch". Did you mean "n_epochs"'),
        ({"gpu": 1}, 'Did you mean "GPU"'),
        ({"lr": -1}, "cannot take lr=-1: input should be greater than 0"),
        ({"history": "windows"}, "cannot take history='windows'"),
    ):
        with pytest.raises(ConfigError, match=message):
            kind(**options)
    for segments, message in (
        ({"valid": ("2016-10-31", "2016-11-30")}, "overlap: the train segment .* and the valid segment"),
        ({"train": ("2016-09-01", None)}, "overlap"),
        ({"test": ("2016-08-01", "2016-08-31")}, "learn from the future"),
        ({"train": ("2016-10-31", "2016-09-01")}, "no rows in the train segment"),
        ({"valid": ("2016-11-05", "2016-11-06")}, "no rows in the valid segment"),
        ({"train": ("2015-01-01", "2015-12-31")}, "no rows in the train segment"),
    ):
        with pytest.raises(ConfigError, match=message):
            kind(**TINY).fit(dataset(segments=segments))
    with pytest.raises(TrainingError, match="not fitted"):
        kind().predict(dataset())
    newer = kind()
    newer.format += 1
    with pytest.raises(DataError, match="Upgrade qlib_ext"):
        pickle.loads(pickle.dumps(newer))
