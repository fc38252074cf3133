import copy
import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from qlib.data import D
from qlib.model.trainer import task_train
from qlib.utils import init_instance_by_config

from qlib_ext.analysis.blend import blend_weights, blended
from qlib_ext.analysis.ic import rank_ic
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.experiments.blend import blend
from qlib_ext.experiments.job import read_file
from qlib_ext.experiments.predict import predict
from qlib_ext.experiments.resources import Resources
from qlib_ext.experiments.roll import RollOptions, roll


def test_no_other_weights_give_a_better_rank_ic_and_a_harmful_signal_gets_none():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 60, 200))
    labels = 2 * a + b + 3 * noise
    signals = [np.exp(a), 100 * b, -labels]
    signals[0][:, :20] = signals[1][:, -50:] = np.nan

    weights = blend_weights(signals, labels)

    tried = {share: rank_ic(blended(signals, [share, 1 - share, 0]), labels).mean() for share in np.linspace(0, 1, 41)}
    assert weights == pytest.approx([max(tried, key=tried.get), 1 - max(tried, key=tried.get), 0], abs=0.03)
    np.testing.assert_allclose(rank_ic(blended(signals, [1, 0, 0]), labels), rank_ic(signals[0], labels))
    assert blend_weights([a, a], labels) == pytest.approx([0.5, 0.5], abs=1e-3)
    with pytest.raises(DataError, match="positive Rank IC"):
        blend_weights([-a, -b], labels)


def standard(table):
    ranks = table.groupby("datetime").rank()
    return ranks.groupby("datetime").transform(lambda day: (day - day.mean()) / day.std(ddof=0)).fillna(0)


def test_a_plain_and_a_rolled_run_are_blended_on_days_that_neither_trained_on(workflow, worker, tmp_path):
    plain = copy.deepcopy(workflow["task"])
    plain["model"]["kwargs"] = {"seed": 5, "columns": 2, "sign": -1}
    dataset = plain["dataset"]["kwargs"]
    dataset["segments"] |= {"train": ["2016-03-01", "2016-09-30"], "valid": ["2016-10-01", "2017-01-15"]}
    dataset["segments"]["test"] = ["2017-01-16", "2017-03-31"]
    stocks = dataset["handler"]["kwargs"]["instruments"]
    # It lacks two of the other run's stocks, has one more, and spells them otherwise. Both score an index.
    dataset["handler"]["kwargs"]["instruments"] = [stock.lower() for stock in (*stocks[2:], "SZ000001", "SH000300")]
    first = task_train(copy.deepcopy(plain), "plain")
    workflow["task"]["dataset"]["kwargs"]["handler"]["kwargs"]["instruments"].append("SH000300")
    period = {"start_time": date(2017, 1, 1), "end_time": None}
    workflow["task"]["record"] += [{"class": "SigAnaRecord"}, {"class": "probe.Dated", "kwargs": period}]
    second = roll(workflow, RollOptions("2m"), Resources())

    run = blend([second.id[:8], "plain (SIMULATED)"], tmp_path, horizon=10)

    # From the first day after the plain run's training, to the last of the rolled run's validation.
    listing = json.loads(read_file(run, "blend.json"))
    assert (listing["format"], listing["validation"]) == (1, ["2016-10-06", "2016-12-28"])
    assert [each["run"] for each in listing["parts"]] == [second.id, first.id]
    dataset["segments"]["test"] = listing["validation"]
    earlier = first.load_object("params.pkl").predict(init_instance_by_config(plain["dataset"]))
    earlier = earlier.rename(str.upper, level="instrument")
    label = D.features(stocks, ["Ref($close, -11) / Ref($close, -1) - 1"], *listing["validation"]).swaplevel()
    table = pd.concat([second.load_object("valid_pred.pkl"), earlier, label], axis=1, keys=list("abl")).droplevel(
        1, axis=1
    )
    *signals, returns = (table[name].unstack().reindex(columns=stocks).to_numpy() for name in table)
    weights = [each["weight"] for each in listing["parts"]]
    assert weights == pytest.approx(blend_weights(signals, returns), abs=1e-3)
    assert min(weights) > 0.05

    parts = second.load_object("pred.pkl").drop("SH000300", level="instrument").loc["2017-01-16":]
    parts["other"] = first.load_object("pred.pkl")["score"].rename(str.upper, level="instrument")
    scores = run.load_object("pred.pkl")["score"]
    pd.testing.assert_series_equal(scores, (standard(parts) @ weights).sort_index(), check_names=False, atol=1e-6)
    assert scores.index[0][0].date() == date(2017, 1, 16)
    assert "Rank IC" in run.list_metrics()
    assert run.load_object("period") == (date(2017, 1, 16), None)

    day = pd.Timestamp("2017-03-15")
    picks = predict(tmp_path, day=day)
    pd.testing.assert_series_equal(picks.scores.sort_index(), scores[day], check_names=False)
    assert [line.partition("data up to ")[2][:10] for line in picks.ages(day)[2:]] == ["2017-02-24", "2017-01-15"]
    for names, message in (([first.id], "from 2 to"), ([first.id] * 2, "twice"), ([first.id, run.id], "is a blend")):
        with pytest.raises(ConfigError, match=message):
            blend(names, tmp_path)
