"""HIST against its equations, written out with loops."""

import itertools
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from qlib_ext.nn import hist
from qlib_ext.nn.batch import Batch
from qlib_ext.nn.cosine import Links
from qlib_ext.nn.hist import HISTNet, HISTOptions

SIZE = 6


def make(seed, stocks=9, days=1, **options):
    torch.manual_seed(seed)
    net = HISTNet(3, 2, HISTOptions(hidden_size=SIZE, **options)).double().eval()
    concepts = torch.rand(1, days, stocks, 4) < 0.4
    concepts[..., 0, :] = concepts[..., 3] = False  # a stock with no concept, and a concept with no stock
    history = torch.randn(4 + days, 1, stocks, 3, dtype=torch.float64)
    caps = torch.randn(1, days, stocks, dtype=torch.float64).exp()
    return net, Batch(history, torch.ones(1, days, stocks, dtype=torch.bool), concepts, caps)


def cos(a, b):
    return a @ b / (a.norm() * b.norm())


def softmax_mean(query, vectors, bonus):
    weights = [(cos(query, vector) + bonus[k]).exp() for k, vector in enumerate(vectors)]
    return sum(weight * vector for weight, vector in zip(weights, vectors, strict=True)) / sum(weights)


def share(heads, x, concepts, bonus):
    shared = [heads.shared(softmax_mean(stock, concepts, bonus[i])) for i, stock in enumerate(x)]
    return [torch.stack([head(s) for s in shared]) for head in (heads.backcast, heads.forecast)]


def predefined(module, x, membership, caps, options):
    concepts, membership = [], membership[:, membership.any(0)]
    bonus = options.membership * membership
    for k in range(membership.shape[1]):
        members = [i for i in range(len(x)) if membership[i, k]]
        sizes = [caps[i] if options.cap_weighted else 1 for i in members]
        start = sum(size * x[i] for size, i in zip(sizes, members, strict=True)) / sum(sizes)
        concepts.append(module.correct(softmax_mean(start, x, bonus[:, k])) if options.correction else start)
    return share(module.share, x, concepts, bonus)


def hidden(module, x, neighbours):
    linked = {}
    for i in range(len(x)):
        for k in sorted((k for k in range(len(x)) if k != i), key=lambda k: -cos(x[i], x[k]).item())[:neighbours]:
            linked.setdefault(k, [k]).append(i)
    concepts = [module.embed(sum(cos(x[i], x[k]) * x[i] for i in stocks)) for k, stocks in linked.items()]
    return share(module.share, x, concepts, torch.zeros(len(x), len(concepts)))


def by_the_equations(net, batch, options):
    x = batch.history[:, 0]
    for layer in (net.encoder.gru if options.centre else net.encoder).layers:
        x = layer(x)[0]
    x, forecasts = x[-1], []
    if options.centre:
        x = (x - x.mean(0)) / (net.encoder.norm.running_var + net.encoder.norm.eps).sqrt()
    if options.predefined:
        backcast, forecast = predefined(net.cascade["predefined"], x, batch.concepts[0, 0], batch.caps[0, 0], options)
        x, forecasts = x - backcast, [*forecasts, forecast]
    if options.hidden:
        backcast, forecast = hidden(net.cascade["hidden"], x, options.neighbours)
        x, forecasts = x - backcast, [*forecasts, forecast]
    if options.individual:
        forecasts.append(net.individual(x))
    return net.head(sum(forecasts) if forecasts else x)


MODULES = [
    dict(zip(("predefined", "hidden", "individual"), on, strict=True))
    for on in itertools.product([True, False], repeat=3)
]


@pytest.mark.parametrize(
    "options",
    [
        *MODULES,
        {"cap_weighted": False},
        {"correction": False},
        {"membership": 4.0},
        {"neighbours": 3},
        {"centre": True},
    ],
)
def test_scores_and_gradients_follow_the_equations(options):
    net, batch = make(0, **options)

    ours, written_out = net(batch)[0, 0], by_the_equations(net, batch, HISTOptions(**options))

    torch.testing.assert_close(ours, written_out)
    weights = [weight for name, weight in net.encoder.named_parameters() if "layers" in name]
    torch.testing.assert_close(*(torch.autograd.grad(s.square().sum(), weights) for s in (ours, written_out)))


def taken(batch, order):
    return Batch(*(tensor[:, :, order] for tensor in (batch.history, batch.present, batch.concepts, batch.caps)))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(seed=st.integers(0, 1000), real=st.integers(1, 8), neighbours=st.integers(1, 3), centre=st.booleans())
def test_stock_order_and_padding_change_nothing(seed, real, neighbours, centre):
    net, batch = make(seed, days=2, neighbours=neighbours, centre=centre)
    batch.history[:, :, real:], batch.caps[..., real:] = 50, 1e6  # zero padding would hide a missing mask
    padded = replace(batch, present=batch.present & (torch.arange(9) < real))
    order = torch.randperm(9)

    scores = net(taken(padded, order))[:, :, order.argsort()]

    assert scores.isfinite().all()
    torch.testing.assert_close(scores[:, :, :real], net(taken(batch, torch.arange(real))))


@pytest.mark.parametrize("centre", [False, True])
def test_a_day_with_no_stock_or_no_concept_has_finite_scores_and_gradients(centre):
    net, batch = make(0, days=2, centre=centre)
    batch.present[:, 0], batch.concepts[:, 1] = False, False

    net(batch).sum().backward()

    assert all(weight.grad.isfinite().all() for weight in net.parameters())


def test_caps_change_the_scores():
    net, batch = make(0)

    assert not torch.allclose(net(batch), net(replace(batch, caps=torch.ones_like(batch.caps))), rtol=0, atol=1e-9)


def test_a_large_market_goes_through_day_by_day_with_the_same_scores(monkeypatch):
    net, batch = make(0, days=5)
    whole = net(batch)
    monkeypatch.setattr(hist, "MAX_PAIRS", 2 * 9**2)

    torch.testing.assert_close(net(batch), whole)


def test_contributions_add_up_to_the_score():
    net, batch = make(0, days=2)

    torch.testing.assert_close(net.contributions(batch).sum(-2) + net.head.bias, net(batch))


def test_the_gpus_dense_links_equal_the_indexed_ones():
    torch.manual_seed(0)
    position, x = torch.randint(7, (2, 3, 7)), torch.randn(2, 3, 7, 4)
    dense, indexed = Links(position, dense=True), Links(position, dense=False)

    torch.testing.assert_close(dense.pick(x), indexed.pick(x))
    torch.testing.assert_close(dense.collect(x), indexed.collect(x))
