"""The hypergraph operator, the cascade and the contrastive losses, against their equations written out."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from qlib_ext.data.features import ONE_DAY, UNIT
from qlib_ext.nn import contrast
from qlib_ext.nn.batch import Batch
from qlib_ext.nn.factorgcl import FactorGCLNet, FactorGCLOptions
from qlib_ext.nn.hypergraph import Hypergraph
from qlib_ext.nn.losses import Labels
from qlib_ext.training.future import Future

DAYS, STOCKS, AHEAD = 3, 7, 4


def dense_convolution(x, h, w):
    """With the stock-by-stock matrix, and the pseudo-inverse for degrees of 0."""
    dv, de = (torch.linalg.pinv(torch.diag(degrees)) for degrees in (h.sum(1).sqrt(), h.sum(0)))
    return dv @ h @ de @ h.T @ dv @ x @ w


def written_temporal(past, future, tau, squared):
    s = F.cosine_similarity(past[:, None], future[None], dim=-1).tolist()
    above = [math.copysign(row[i] ** 2, row[i]) if squared else row[i] for i, row in enumerate(s)]
    below = [sum(math.exp((value**2 if squared else value) / tau) for value in row) for row in s]
    return np.mean([-math.log(math.exp(own / tau) / total) for own, total in zip(above, below, strict=True)])


def written_cross_sectional(past, tau):
    c = F.cosine_similarity(past[:, None], past[None], dim=-1).tolist()
    return np.mean([-math.log(math.exp(1 / tau) / sum(math.exp(value / tau) for value in row)) for row in c])


def setup(**options):
    torch.manual_seed(0)
    options = {"hidden_size": 6, "prototypes": 4, "contrast_every": 1} | options
    net = FactorGCLNet(2, 1, FactorGCLOptions(**options)).eval()
    concepts = torch.rand(1, DAYS, STOCKS, 4) < 0.5
    concepts[..., 0, :] = concepts[..., 0] = False  # a stock with no concept, and a concept with no stock
    present = torch.ones(1, DAYS, STOCKS, dtype=torch.bool)
    future = torch.randn(DAYS + AHEAD - 1, 1, STOCKS, len(ONE_DAY))
    context = {"future": future, "future_known": torch.tensor([[True, True, False]])}
    batch = Batch(torch.randn(5, 1, STOCKS, 2), present, concepts, present.float(), context)
    return net, batch, Labels(torch.randn(1, DAYS, STOCKS, 1), present[..., None])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 5), st.booleans())
def test_the_operator_is_the_normalised_hypergraph_convolution(seed, stocks, concepts, binary):
    torch.manual_seed(seed)
    x, w, h = torch.randn(stocks, 3), torch.randn(3, 3), torch.rand(stocks, concepts) * 0.9 + 0.1
    h = (h > 0.7).float() if binary else h

    ours = Hypergraph(h, torch.ones(stocks, dtype=torch.bool))(x, w)

    torch.testing.assert_close(ours, dense_convolution(x, h, w), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("options", "tau", "squared", "across"),
    [
        ({}, 0.25, True, True),
        ({"contrast": "paper"}, 0.1, False, False),
        ({"cross_sectional": False, "temperature": 0.5}, 0.5, True, False),
    ],
)
@torch.no_grad()
def test_scores_and_loss_follow_the_equations(shared, options, tau, squared, across):
    net, batch, labels = setup(gamma=0.7, shared_transform=shared, **options)
    states, futures = net.encoder(batch.history, DAYS)[0], net.future_states(batch.context["future"], DAYS)[0]
    wp, wh = net.transforms[0].weight.T, net.transforms[-1].weight.T
    scores, terms = [], []
    for es, later, b in zip(states, futures, batch.concepts[0].float(), strict=True):
        ep = F.leaky_relu(dense_convolution(es, b, wp))
        bh = torch.sigmoid((es - ep) @ net.prototypes.weight.T)
        eh = F.leaky_relu(dense_convolution(es - ep, bh, wh))
        ea = F.leaky_relu(net.alpha(es - ep - eh))
        scores.append(net.head(torch.cat([ep, eh, ea], 1)))
        later = later - F.leaky_relu(dense_convolution(later, b, wp))
        later = later - F.leaky_relu(dense_convolution(later, bh, wh))
        past, later = net.project(ea), net.project(later)
        terms.append(written_temporal(past, later, tau, squared) + across * written_cross_sectional(past, tau))
    scores = torch.stack(scores)[None]

    assert torch.equal(wp, wh) == shared
    torch.testing.assert_close(net(batch), scores)
    torch.testing.assert_close(net.contributions(batch).sum(-2) + net.head.bias, scores)
    expected = (scores - labels.values).square().mean().item() + 0.7 * np.mean(terms[:2])
    assert net.loss(batch, labels).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("size", [3, 4, 100])
def test_contrast_in_blocks_is_each_blocks_own_loss_without_the_absent_stocks(size):
    torch.manual_seed(1)
    past, future = F.normalize(torch.randn(2, 1, 1, 10, 5), dim=-1)
    live, count = torch.arange(10) != 4, math.ceil(10 / size)
    blocks = [[stock for stock in range(first, 10, count) if live[stock]] for first in range(count)]
    *vectors, mask = (contrast.in_blocks(x, size) for x in (past, future, live[None, None]))

    losses = contrast.temporal(*vectors, mask, 0.25, True), contrast.cross_sectional(vectors[0], mask, 0.25)

    written = [
        (written_temporal(past[0, 0, b], future[0, 0, b], 0.25, True), written_cross_sectional(past[0, 0, b], 0.25))
        for b in blocks
    ]
    assert mask.shape[-1] <= size
    np.testing.assert_allclose(losses, np.average(written, 0, [len(block) for block in blocks]), rtol=1e-5)


def test_an_absent_stock_gets_a_score_and_changes_no_other():
    net, batch, _ = setup()
    real = Batch(*(tensor[:, :, :5] for tensor in (batch.history, batch.present, batch.concepts, batch.caps)))
    batch.history[:, :, 5:], batch.present[:, :, 5:] = 1e3, False

    padded = net(batch)

    torch.testing.assert_close(padded[:, :, :5], net(real))
    assert padded.isfinite().all()


@pytest.mark.parametrize("empty", ["concepts", "present"])
@pytest.mark.parametrize("half", [False, True])
def test_no_concepts_or_no_stocks_give_finite_losses_and_gradients(empty, half):
    net, batch, labels = setup()
    getattr(batch, empty).fill_(False)

    with torch.autocast("cpu", torch.bfloat16, enabled=half):
        loss = net.train().loss(batch, labels)
    loss.backward()

    assert loss.isfinite()
    assert all(weight.grad.isfinite().all() for weight in net.parameters())


def test_scoring_never_reads_the_future():
    net, batch, _ = setup()

    assert torch.equal(net(batch), net(replace(batch, context={})))


@pytest.mark.parametrize("first", [0, 5, 9])
@torch.no_grad()
def test_a_days_future_state_reads_only_later_days_of_the_segment(first):
    net, length = setup()[0], 12
    values = (np.random.default_rng(0).normal(size=(length, STOCKS, len(ONE_DAY))) * UNIT).astype(np.int16)
    days, stocks = first + torch.arange(DAYS)[None], torch.arange(STOCKS)[None, None]

    def states(values):
        return net.future_states(Future(values, AHEAD)(days, stocks)["future"], DAYS)[0]

    for changed in range(length):
        other = values.copy()
        other[changed] //= 2
        moved = (states(other) != states(values)).flatten(1).any(1).tolist()
        assert moved == [day < changed < first + DAYS + AHEAD for day in range(first, first + DAYS)]
    known = Future(values, AHEAD)(days, stocks)["future_known"]
    assert known[0].tolist() == [day + AHEAD < length for day in range(first, first + DAYS)]


@torch.no_grad()
def test_scoring_can_temper_the_common_parts_and_concept_means_while_training_does_not():
    (plain, batch, labels), tempered = setup(), setup(common_weight=0.5, neutralise=0.25)[0]
    batch.present[..., -1] = False
    prior, hidden, alpha = plain.contributions(batch)[0, 0, :, :, 0].T
    shrunk, members = 0.5 * (prior + hidden) + alpha, batch.concepts[0, 0]
    above = (shrunk[:-1] - shrunk[:-1].mean()).numpy()
    means = [above[column[:-1].numpy()].mean() if column[:-1].any() else 0 for column in members.T]
    own = torch.tensor([np.mean(np.compress(row, means)) if row.any() else 0 for row in members]).float()

    torch.testing.assert_close(tempered(batch)[0, 0, :, 0], shrunk - 0.25 * own + plain.head.bias)
    assert tempered.loss(batch, labels) == plain.loss(batch, labels)
