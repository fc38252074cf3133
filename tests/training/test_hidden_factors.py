"""Hidden factors planted in arrays: no table names them, and the hypergraph models must find them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from qlib_ext.analysis.ic import rank_ic
from qlib_ext.data.concepts import Concepts
from qlib_ext.data.features import ONE_DAY, UNIT
from qlib_ext.nn.factorgcl import FactorGCLNet, FactorGCLOptions
from qlib_ext.nn.hist import HISTNet, HISTOptions
from qlib_ext.training.future import Future
from qlib_ext.training.history import DailyHistory
from qlib_ext.training.inference import Scorer
from qlib_ext.training.loop import Trainer
from qlib_ext.training.options import TrainingOptions
from qlib_ext.training.samples import Samples

OPTIONS = TrainingOptions(stretch=8, warmup=2, groups=1, n_epochs=1, epoch_steps=250, lr=0.02, precision="float32")
DAYS, STOCKS, FACTORS = 400, 60, 3
FACTOR_OF = np.arange(STOCKS) % FACTORS


def samples(seed):
    """Noisy traits hint at a stock's factor. It earns that factor's shock, which shows only in the members' mean."""
    random = np.random.default_rng(seed)
    shocks = random.normal(size=(DAYS, FACTORS))[:, FACTOR_OF]
    traits = np.eye(FACTORS)[FACTOR_OF] + 0.3 * random.normal(size=(DAYS, STOCKS, FACTORS))
    moves = 0.3 * shocks + 0.8 * random.normal(size=(DAYS, STOCKS))
    values = (np.dstack([traits, moves]) * UNIT).astype(np.int16)
    labels = (shocks + 0.3 * random.normal(size=(1, DAYS, STOCKS))).astype(np.float32)
    scored, history = np.ones((DAYS, STOCKS), bool), DailyHistory(values, tuple("abcd"), OPTIONS.warmup)
    future = Future(values[..., np.arange(len(ONE_DAY)) % 4].copy(), 2)
    axes = pd.bdate_range("2020", periods=DAYS), pd.RangeIndex(STOCKS)
    return Samples(*axes, history, scored, ~scored, Concepts.none(DAYS, STOCKS), labels=labels, context=future)


def fitted(build, gpu):
    (member,) = Trainer(build, "", samples(0), None, replace(OPTIONS, GPU=gpu)).fit(lambda *_: None)
    net = build().eval()
    net.load_state_dict(member.best)
    return net


@pytest.mark.parametrize(
    "gpu", [-1, pytest.param(0, marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_prototypes_recover_the_factors_and_beat_a_gru(gpu):
    size, test = {"hidden_size": 12, "num_layers": 1}, samples(1)
    ours = fitted(lambda: FactorGCLNet(4, 1, FactorGCLOptions(**size, prototypes=6, gamma=0.1)), gpu)
    gru = fitted(lambda: HISTNet(4, 1, HISTOptions(**size, predefined=False, hidden=False, individual=False)), gpu)
    scorer = Scorer(test, OPTIONS.stretch, torch.device("cpu"))

    with_factors, without = (rank_ic(scorer.blended([net], [1.0]), test.labels[0]).mean() for net in (ours, gru))
    exposures = scorer(ours.exposures)

    assert with_factors > without + 0.2
    centred = exposures - exposures.mean(axis=1, keepdims=True)
    likeness = (centred @ centred.swapaxes(1, 2)).mean(axis=0) - 1e3 * np.eye(STOCKS)
    closest = np.argsort(-likeness)[:, : STOCKS // FACTORS - 1]
    assert (FACTOR_OF[closest] == FACTOR_OF[:, None]).all()
