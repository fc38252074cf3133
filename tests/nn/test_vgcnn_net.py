"""The network's unpacking, loss and derivatives, each against its definition."""

import numpy as np
import pytest
import torch

from qlib_ext.data.visibility import adjacency, links
from qlib_ext.nn import vgcnn
from qlib_ext.nn.batch import Batch
from qlib_ext.nn.losses import Labels
from qlib_ext.nn.vgcnn import VGCNNNet, VGCNNOptions

STOCKS = 9


def make(window, **options):
    torch.manual_seed(0)
    bowls = np.random.default_rng(0).normal(0, 9, (70, STOCKS * 6)) + (np.arange(70)[:, None] - 40) ** 2
    words = links(bowls, window)[-window:].reshape(window, 1, STOCKS, 6)
    present = torch.ones(1, 1, STOCKS, dtype=torch.bool)
    batch = Batch(torch.from_numpy(words), present, present[..., None], present.float())
    return VGCNNNet(6 * window, 2, VGCNNOptions(hidden_size=8, **options)).eval(), batch


@pytest.mark.parametrize("window", [2, 20, 32, 33, 64])
def test_unpacking_gives_the_windows_adjacency_matrix_and_no_link_that_leaves_it(window):
    net, batch = make(window)

    bits = net.unpack(batch.history[:, 0]).numpy()

    matrices = adjacency(batch.history[:, 0].permute(1, 2, 0).numpy()) | np.eye(window, dtype=bool)
    expected = np.zeros_like(bits)
    for age in range(window):
        expected[:, age, :, : window - age] = matrices[:, :, -1 - age, ::-1][..., age:]
    np.testing.assert_array_equal(bits, expected)
    assert net(batch).isfinite().all()


@pytest.mark.parametrize("ordered", [True, False])
def test_the_loss_is_the_cross_entropy_of_terciles_and_the_score_the_top_ones_probability(ordered, monkeypatch):
    monkeypatch.setattr(vgcnn, "CACHED_BITS", 10_000)
    net, batch = make(20, ordered=ordered)
    ranks = ((torch.arange(STOCKS) - 4) * 12**0.5 / STOCKS).view(1, 1, -1, 1).expand(-1, -1, -1, 2)
    logits = net.logits(net.unpack(batch.history[:, 0]).float())

    loss = net.loss(batch, Labels(ranks, torch.ones_like(ranks, dtype=torch.bool)))

    terciles = (torch.arange(STOCKS) // 3).repeat_interleave(2)
    torch.testing.assert_close(loss, torch.nn.functional.cross_entropy(logits.flatten(0, 1), terciles))
    torch.testing.assert_close(net(batch)[0, 0], logits.softmax(-1)[..., 2])


@pytest.mark.parametrize("knots", [None, 4])
def test_the_first_layer_weighs_each_days_centred_links(knots):
    net, batch = make(20, lag_knots=knots)
    layer, bits = net.convolutions[0], net.unpack(batch.history[:, 0]).float()
    usual = torch.tensor([[(age + lag < 20) / max(lag, 1) for lag in range(24)] for age in range(20)])
    kernels = (layer.weight @ layer.basis).view(8, 6, 24)

    found = layer(bits.flatten(2).mT[:, :, None])

    torch.testing.assert_close(found[:, :, 0], torch.einsum("gasl,csl->gca", bits - usual[:, None], kernels))
    assert torch.linalg.matrix_rank(layer.basis) == 6 * (24 if knots is None else knots + 1)
    assert len(net.convolutions) == 4


def test_a_links_effect_is_the_scores_mean_derivative(monkeypatch):
    monkeypatch.setattr(vgcnn, "CACHED_BITS", 10_000)
    net, batch = make(20)
    net.dense.weight.data *= 20
    blend, nudge = torch.tensor([0.75, 0.25]), torch.zeros(20, 6, 24)
    nudge[2, 3, 5] = 0.01
    bits = net.unpack(batch.history[:, 0]).float()

    up, down = (net.logits(bits + step).softmax(-1)[..., 2] @ blend for step in (nudge, -nudge))

    frequency, effect = net.effects(batch, blend)
    torch.testing.assert_close(frequency, bits.mean(0))
    assert effect[2, 3, 5].abs() > 1e-4
    torch.testing.assert_close(effect[2, 3, 5], (up - down).mean() / 0.02, atol=1e-5, rtol=0.05)


@pytest.mark.parametrize("window", [2, 3, 20, 64])
def test_gradients_in_bfloat16_are_near_those_in_float32(window):
    net, batch = make(window)
    batch.history[-1, ..., :3] = 0  # without a gap, all graphs of two days are alike
    labels, gradients = Labels(torch.ones(1, 1, STOCKS, 2), batch.present[..., None].expand(-1, -1, -1, 2)), []

    for half in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            loss = net.loss(batch, labels)
        gradients.append(torch.autograd.grad(loss, list(net.parameters())))

    assert all((rough - exact).norm() < 0.4 * exact.norm() for exact, rough in zip(*gradients, strict=True))
