"""The discount of common errors against its equation, with a solver and loops."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from qlib_ext.nn.batch import Batch
from qlib_ext.nn.common_errors import RIDGE, CommonErrors, regression
from qlib_ext.nn.losses import Labels

STOCKS = 40


def solved(values, features):
    columns = features / features.norm(dim=0).clamp_min(1e-6)
    return columns @ torch.linalg.solve(columns.T @ columns + RIDGE * torch.eye(columns.shape[1]), columns.T @ values)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(seed=st.integers(0, 1000), count=st.integers(1, 160), alike=st.sampled_from([0, 1, 1000]))
def test_the_regression_equals_a_solvers_whatever_the_features_scale_or_likeness(seed, count, alike):
    torch.manual_seed(seed)
    features = (torch.randn(STOCKS, count) + alike * torch.randn(STOCKS, 1)) * (3 * torch.randn(count)).exp()
    features[:, 1:2] = 0
    values = torch.randn(STOCKS, 2)

    torch.testing.assert_close(
        regression(values, features), solved(values.double(), features.double()).float(), atol=3e-3, rtol=0
    )


@pytest.fixture
def day():
    torch.manual_seed(0)
    concepts = torch.eye(5, dtype=torch.bool)[torch.arange(STOCKS) % 5, :4]  # every fifth stock has none
    present = torch.ones(1, 1, STOCKS, dtype=torch.bool)
    batch = Batch(torch.randn(3, 1, STOCKS, 4), present, concepts[None, None], present.float())
    known = (torch.arange(STOCKS) >= 7)[None, None, :, None]
    return Labels(torch.randn(1, 1, STOCKS, 1) * known, known, None, CommonErrors(batch, 0.6))


def test_the_loss_follows_the_equation(day):
    scores, batch = torch.randn(1, 1, STOCKS, 1), day.common.batch
    errors = (scores - day.values)[0, 0, 7:]
    for members in batch.concepts[0, 0, 7:].T:
        errors[members] -= 0.6 * errors[members].mean()
    errors -= 0.6 * solved(errors, batch.history[-1, 0, 7:])

    torch.testing.assert_close(day.squared_error(scores), errors.square().mean())


def test_a_concepts_common_error_costs_less_than_a_scattered_one(day):
    common = day.common.batch.concepts[..., :1].float() * day.known
    scattered = common * torch.tensor([1, -1]).repeat(STOCKS // 2)[:, None]

    assert day.squared_error(day.values + common) < 0.25 * day.squared_error(day.values + scattered)


def test_no_share_is_the_plain_loss_and_a_label_with_no_weight_changes_nothing(day):
    scores, weights = torch.randn(1, 1, STOCKS, 1), torch.rand(1, 1, STOCKS, 1)
    weights[..., -1, :] = 0
    day = replace(day, weights=weights)
    plain, changed = replace(day, common=None), replace(day, values=day.values + 9 * (weights == 0))

    torch.testing.assert_close(
        replace(day, common=replace(day.common, share=0)).squared_error(scores), plain.squared_error(scores)
    )
    torch.testing.assert_close(changed.squared_error(scores), day.squared_error(scores))
