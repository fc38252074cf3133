"""The trainer on arrays alone: these tests need torch, but not Qlib."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from qlib_ext.analysis.ic import rank_ic
from qlib_ext.data.concepts import Concepts
from qlib_ext.data.features import UNIT
from qlib_ext.errors import DataError, TrainingError
from qlib_ext.nn.hist import HISTNet, HISTOptions
from qlib_ext.nn.hypergcn import HyperGCNNet, HyperGCNOptions
from qlib_ext.training import loop
from qlib_ext.training.feed import FIRST_DAY, STOCKS, UNIVERSE, Feed, pack
from qlib_ext.training.history import DailyHistory, RowWindows
from qlib_ext.training.inference import Scorer
from qlib_ext.training.loop import Trainer
from qlib_ext.training.options import TrainingOptions
from qlib_ext.training.samples import Samples
from qlib_ext.training.schedule import Schedule
from qlib_ext.training.step import Step
from qlib_ext.training.targets import Targets

OPTIONS = TrainingOptions(stretch=8, warmup=3, groups=2, n_epochs=3, lr=0.02, GPU=-1, precision="float32")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = [-1, pytest.param(0, marks=needs_gpu)]


def samples(seed, days=64, stocks=30):
    """The label is the first feature, plus noise."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(days, stocks, 2)).clip(-3, 3)
    labels = (values[None, ..., 0] + random.normal(size=(1, days, stocks))).astype(np.float32)
    history = DailyHistory((values * UNIT).astype(np.int16), ("signal", "noise"), OPTIONS.warmup)
    concepts = Concepts(random.integers(4, size=(days, stocks), dtype=np.int32), np.eye(4, 3, -1, dtype=bool))
    caps = np.exp(random.normal(size=(days, stocks))).astype(np.float32)
    scored = random.random((days, stocks)) < 0.9
    axes = pd.bdate_range("2020", periods=days), pd.RangeIndex(stocks)
    return Samples(*axes, history, scored, np.zeros_like(scored), concepts, caps, labels)


def build():
    return HISTNet(2, 1, HISTOptions(hidden_size=8, dropout=0.1))


def build_with_batch_norm():
    torch.manual_seed(0)
    return HyperGCNNet(2, 1, HyperGCNOptions(hidden_size=8, num_layers=1, prototypes=3))


def fit(train=None, valid="fresh", listener=lambda *_: None, build=build, **options):
    valid = samples(1) if valid == "fresh" else valid
    return Trainer(build, "", train or samples(0), valid, replace(OPTIONS, **options)).fit(listener)


def skill(weights):
    net, test = build().eval(), samples(2)
    net.load_state_dict(weights)
    return np.nanmean(rank_ic(Scorer(test, OPTIONS.stretch, torch.device("cpu")).blended([net], [1.0]), test.labels[0]))


def assert_same(first, second):
    torch.testing.assert_close([m.best for m in first], [m.best for m in second], rtol=0, atol=0)


@pytest.mark.parametrize("gpu", DEVICES)
def test_it_learns_with_a_discount_and_jitter_and_one_seed_gives_one_result(gpu):
    first, second = (fit(GPU=gpu, discount_common=0.55, jitter=0.4) for _ in range(2))

    assert skill(first[0].best) > 0.55
    assert_same(first, second)


def test_jitter_shifts_each_stocks_slow_features_once_for_the_whole_stretch():
    train, net, seen = samples(0), build(), []
    train.history.names = "return", "momentum"
    net.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].history))
    feed, plan = Feed(train), pack([(0, 8, np.arange(30)), (0, 30, np.arange(30))], 30)

    torch.manual_seed(0)
    Step(net, feed, Targets(train, feed.universes), 8, replace(OPTIONS, jitter=0.5))(plan)

    fast, slow = (seen[0] - feed(plan, 8).history).unbind(-1)
    assert not fast.any()
    torch.testing.assert_close(slow, slow[0].expand_as(slow))
    assert 0.4 < slow[0].std() < 0.6


@pytest.mark.parametrize("gpu", DEVICES)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_it_learns_and_the_weights_score_on_a_cpu(gpu, precision):
    (member,) = fit(GPU=gpu, precision=precision)

    assert skill(member.best) > 0.55


@pytest.mark.parametrize("gpu", DEVICES)
def test_a_seed_gives_one_result_and_an_ensemble_takes_the_next_seeds(gpu):
    torch.manual_seed(123)
    state = torch.get_rng_state()

    pair = fit(GPU=gpu, seed=4, n_seeds=2, n_epochs=1)

    assert torch.equal(torch.get_rng_state(), state)
    assert_same(pair, fit(GPU=gpu, seed=4, n_epochs=1) + fit(GPU=gpu, seed=5, n_epochs=1))
    assert not torch.equal(pair[0].best["head.weight"], pair[1].best["head.weight"])


@needs_gpu
def test_the_cuda_graph_equals_eager_steps(monkeypatch):
    def plain():
        return HISTNet(2, 1, HISTOptions(hidden_size=8))

    (replayed,) = fit(GPU=0, build=plain)
    monkeypatch.setattr(loop, "Replay", lambda step: step)
    (eager,) = fit(GPU=0, build=plain)

    torch.testing.assert_close(replayed.best, eager.best, rtol=1e-3, atol=1e-4)


def interrupt(at):
    def listener(*where):
        if where[:2] == at:
            raise KeyboardInterrupt

    return listener


@pytest.mark.parametrize(
    ("at", "build"), [((0, 0), build), ((0, 2), build), ((1, 1), build), ((0, 1), build_with_batch_norm)]
)
def test_an_interrupted_fit_resumes_to_the_same_weights(at, build, caplog):
    caplog.set_level(logging.INFO)
    options, heard = {"n_seeds": 2, "average_epochs": 2, "build": build}, []
    with pytest.raises(KeyboardInterrupt):
        fit(listener=interrupt(at), **options)

    resumed = fit(listener=lambda *event: heard.append(event[:2]), **options)

    assert f"Resuming after epoch {at[1] + 1}" in caplog.text
    assert heard == [(member, epoch) for member in range(2) for epoch in range(3)]
    assert not Path(".qlib_ext").exists()
    assert_same(resumed, fit(**options))


@pytest.mark.parametrize("change", [{"lr": 0.01}, {"train": samples(7)}, {"valid": samples(7)}])
def test_another_fit_does_not_resume_from_the_checkpoint(change, caplog):
    caplog.set_level(logging.INFO)
    with pytest.raises(KeyboardInterrupt):
        fit(listener=interrupt((0, 0)), n_epochs=1)

    fit(n_epochs=1, **change)

    assert "Resuming" not in caplog.text


def test_it_stops_early_and_keeps_the_best_epoch():
    contrary = replace(samples(1), labels=-samples(1).labels)

    (member,) = fit(valid=contrary, n_epochs=30, early_stop=2, lr=0.003)

    best = int(np.argmax([point["valid_rank_ic"] for point in member.curve]))
    assert len(member.curve) == best + 3
    assert_same([member], fit(valid=None, n_epochs=best + 1, lr=0.003))


def test_the_last_epochs_weights_are_averaged():
    second, third = (fit(valid=None, n_epochs=n, ema_decay=0)[0].best for n in (2, 3))

    (member,) = fit(valid=None, n_epochs=3, ema_decay=0, average_epochs=2)

    torch.testing.assert_close(member.best, {name: (second[name] + third[name]) / 2 for name in third})


def test_batch_norms_statistics_are_averaged_over_epochs_and_its_count_is_not():
    first, second = (fit(valid=None, build=build_with_batch_norm, n_epochs=n)[0].best for n in (1, 2))

    (member,) = fit(valid=None, build=build_with_batch_norm, n_epochs=2, average_epochs=2)

    for name in ("encoder.norm.running_mean", "encoder.norm.running_var"):
        assert not torch.allclose(first[name], second[name])
        torch.testing.assert_close(member.best[name], (first[name] + second[name]) / 2)
    assert member.best["encoder.norm.num_batches_tracked"] == 2 * 64 // OPTIONS.stretch


def test_the_moving_average_carries_batch_norms_statistics_which_padding_does_not_skew():
    data, stocks = samples(0), np.arange(10, 20)

    def norms(size):
        step = Step(build_with_batch_norm(), Feed(data), Targets(data, [data.scored]), 8, OPTIONS)
        step(pack([(0, 16, stocks)], size))
        return step.net.encoder.norm, step.average.encoder.norm

    (exact, _), (_, padded) = norms(10), norms(30)

    assert exact.running_mean.abs().min() > 0
    torch.testing.assert_close(padded.running_mean, exact.running_mean)
    torch.testing.assert_close(padded.running_var, exact.running_var, rtol=1e-3, atol=0)


@pytest.mark.parametrize("steps", [4, 40])
def test_epoch_steps_cuts_a_pass_through_the_days_short_or_goes_round_again(steps):
    scored = np.ones((20, 8), bool)
    scored[:5] = False

    plans = Schedule([scored], False, replace(OPTIONS, epoch_steps=steps)).epoch(np.random.default_rng(0))

    assert plans.shape[:2] == (steps, OPTIONS.groups)
    for days in plans[..., FIRST_DAY].T:
        for one_pass in days.split(15):
            assert len(set(one_pass.tolist()) & set(range(5, 20))) == len(one_pass)


def test_valid_every_validates_windows_on_every_nth_day_and_shared_history_on_all():
    def windows(seed):
        data = samples(seed, days=16)
        data.scored[:2] = False
        rows = data.history.values.flatten(0, 1).numpy() / np.float32(UNIT)
        return replace(data, history=RowWindows(rows, np.arange(len(rows)).reshape(16, -1), data.history.names, 1))

    valid, net = windows(1), build().eval()

    (member,) = fit(windows(0), valid, n_epochs=1, valid_every=3)

    net.load_state_dict(member.best)
    daily = rank_ic(Scorer(valid, 1, torch.device("cpu")).blended([net], [1.0]), valid.labels[0])
    assert member.curve[0]["valid_rank_ic"] == pytest.approx(daily[2::3].mean(), abs=1e-4)
    assert fit(n_epochs=1, valid_every=3)[0].curve == fit(n_epochs=1)[0].curve


def test_sample_weights_decide_what_is_learned():
    train, flipped = samples(0), np.arange(64)[:, None] % 4 > 0
    weights = np.tile(np.where(flipped, 0, 4), 30).astype(np.float32)
    train = replace(train, labels=np.where(flipped, -train.labels, train.labels))

    assert skill(fit(train, None)[0].best) < -0.3
    assert skill(fit(replace(train, weights=weights), None)[0].best) > 0.3


def test_the_loss_is_each_days_squared_error_against_ranks():
    data = samples(0, days=3, stocks=6)
    data.labels[0, 0, :2], data.labels[0, 1], data.labels[0, 2, 3] = [np.nan, np.inf], 0.5, data.labels[0, 2, 4]
    scores = torch.randn(1, 3, 8, 1)

    loss = Targets(data, [data.scored])(pack([(0, 0, np.arange(6))], 8), 3).squared_error(scores)

    errors = []
    for day in (0, 2):
        ranks = pd.Series(data.labels[0, day])[data.scored[day] & np.isfinite(data.labels[0, day])].rank()
        targets = (ranks - ranks.mean()) / len(ranks) * 12**0.5
        errors.append(((scores[0, day, :, 0].numpy()[ranks.index] - targets) ** 2).mean())
    assert loss.item() == pytest.approx(np.mean(errors), rel=1e-5)


def test_a_window_epoch_takes_each_day_once_and_further_groups_draw_from_the_pool():
    scored, pool = np.zeros((2, 20, 50), bool)
    scored[5:, :8] = pool[5:] = True

    plans = Schedule([scored, pool], False, replace(OPTIONS, group_size=10)).epoch(np.random.default_rng(0))

    for group in range(2):
        assert sorted(plans[:, group, FIRST_DAY].tolist()) == list(range(5, 20))
        assert (plans[:, group, UNIVERSE] == group).all()
    assert plans[0, 0, STOCKS:].tolist() == [*range(8), -1, -1]
    assert len(plans[:, 1, STOCKS:].unique()) > 40


def test_divergence_is_one_clear_error():
    with pytest.raises(TrainingError, match=r"diverged in epoch 1.*Lower lr"):
        fit(lr=1e4)


def test_labels_that_never_differ_are_refused():
    with pytest.raises(DataError, match="No training day has two different labels"):
        fit(replace(samples(0), labels=np.ones((1, 64, 30), np.float32)))
