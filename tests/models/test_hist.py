"""HIST on the simulated market, whose structure is known."""

import shutil

import numpy as np
import pandas as pd
import pytest

from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.models import HIST
from qlib_ext.models.inputs import from_panel

SMALL = {"hidden_size": 24, "num_layers": 1, "stretch": 16, "warmup": 8, "groups": 1, "lr": 0.01, "GPU": -1}
MEMBERS = {"membership": 4}  # what is planted is that a stock follows the concept that it belongs to
GRU = {"predefined": False, "hidden": False, "individual": False}


def fit(data, **options):
    model = HIST(**SMALL | {"n_epochs": 1} | options)
    model.fit(data)
    return model


def rank_ic(scores, data):
    both = pd.concat([scores, data.prepare("test", col_set="label", data_key="raw")], axis=1).dropna()
    return both.groupby("datetime").rank().groupby("datetime").corr().iloc[::2, 1].mean()


def test_the_planted_concept_structure_is_learned(dataset):
    data = dataset(long=True, instruments="all")

    with_concepts, gru = (rank_ic(fit(data, n_epochs=4, **modules).predict(data), data) for modules in (MEMBERS, GRU))

    assert with_concepts > gru + 0.03
    assert gru > 0.03


def test_shuffled_labels_give_no_signal(dataset, monkeypatch):
    evaluate = from_panel.evaluate
    monkeypatch.setattr(from_panel, "evaluate", lambda *a: np.random.default_rng(0).permuted(evaluate(*a), axis=-1))
    data = dataset(long=True, instruments="all")

    assert abs(rank_ic(fit(data, n_epochs=4).predict(data), data)) < 0.03


def test_caps_change_the_scores_and_their_absence_is_stated(dataset):
    weighted, plain = fit(dataset()), fit(dataset(caps=False))

    assert float(weighted.notes["cap_coverage"]) > 0.95
    assert plain.notes["caps"] == "none (equal weights)"
    assert not np.allclose(weighted.predict(dataset()), plain.predict(dataset()), rtol=0, atol=1e-5)


def test_with_nothing_imported_concepts_are_derived_and_a_later_import_changes_no_score(dataset, market, monkeypatch):
    imported = fit(dataset())
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", "side")
    derived = fit(dataset())
    scores = derived.predict(dataset())

    assert imported.notes["concepts"] == "imported industries, imported themes"
    assert derived.notes["concepts"] == "derived from past co-movement"
    assert float(derived.notes["concept_coverage"]) > 0.9
    with pytest.raises(DataError, match="data import industry"):
        imported.predict(dataset())
    with pytest.raises(DataError, match="data import shares"):
        fit(dataset(caps=True))
    shutil.copytree(market / "side", "side")
    pd.testing.assert_series_equal(derived.predict(dataset()), scores)


def test_concepts_that_start_after_training_are_left_out(dataset, monkeypatch, caplog):
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", "side")
    SideStore().write("concepts", pd.DataFrame({"stock": ["SH600000"], "known": pd.Timestamp("2017"), "concept": "x"}))

    assert fit(dataset()).notes["concepts"] == "derived from past co-movement"
    assert "cover only 0%" in caplog.text


def test_unseen_stocks_a_lone_stock_and_stocks_with_no_concept_get_finite_scores(dataset):
    model = fit(dataset(instruments="csi100"))
    everything = model.predict(dataset(instruments="all"))  # the indices in "all" have no concept and no cap
    lone = model.predict(dataset(instruments=[everything.index[-1][1]]))

    assert "SH000300" in everything.index.unique("instrument")
    assert np.isfinite(everything).all()
    assert np.isfinite(lone).all()
    assert lone.index.unique("datetime").size == len(lone) > 50


def test_the_order_in_which_stocks_are_named_changes_nothing(dataset):
    stocks = list(dataset().prepare("train", col_set="label").index.unique("instrument"))[:20]
    forwards, backwards = dataset(instruments=stocks), dataset(instruments=stocks[::-1])

    pd.testing.assert_series_equal(fit(forwards).predict(forwards), fit(backwards).predict(backwards))


@pytest.mark.parametrize("history", ["shared", "window"])
def test_explain_splits_the_score_by_module_and_lists_hidden_concepts(dataset, history):
    data = dataset()
    model = fit(data, history=history, horizons=[5], head_weights=[3, 1], n_seeds=2 if history == "shared" else 1)

    tables, scores = model.explain(data), model.predict(data)

    assert list(tables["modules"]) == ["predefined", "hidden", "individual"]
    assert (scores - tables["modules"].sum(axis=1)).std() < 1e-6
    links, last_day = tables["hidden_concepts"], set(scores.loc["2017-02-28"].index.get_level_values("instrument"))
    assert set(links["stock"]) == last_day >= set(links["concept"])
    assert (links["stock"] != links["concept"]).all()
    assert links["similarity"].between(0, 1.0001).all()


def test_head_weights_blend_the_heads(dataset):
    data = dataset()
    first, second, both = (fit(data, horizons=[5], head_weights=w).predict(data) for w in ([1, 0], [0, 2], [3, 1]))

    assert not np.allclose(first, second)
    np.testing.assert_allclose(both, 0.75 * first + 0.25 * second, atol=1e-6)
    with pytest.raises(ConfigError, match="Give 2 weights"):
        fit(data, horizons=[5], head_weights=[1])


def test_concepts_that_only_the_loss_reads_are_not_needed_to_score(dataset, monkeypatch, tmp_path):
    model = fit(dataset(), discount_common=0.5, **GRU)
    scores = model.predict(dataset())
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", str(tmp_path))

    assert model.notes["concepts"].startswith("imported")
    pd.testing.assert_series_equal(model.predict(dataset()), scores)


def test_jitter_leaves_windows_alone_and_says_so(dataset, caplog):
    data = dataset(infer_processors=[{"class": "RobustZScoreNorm", "kwargs": {"fields_group": "feature"}}])

    plain, jittered = (fit(data, history="window", epoch_steps=2, jitter=jitter) for jitter in (0, 0.4))

    assert jittered.weights == plain.weights
    assert caplog.text.count("Windows have none") == 1


def test_centring_needs_more_than_one_stock():
    with pytest.raises(ConfigError, match="2 or more"):
        HIST(centre=True, group_size=1)
