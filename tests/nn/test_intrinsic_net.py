import numpy as np
import pytest
import torch

from qlib_ext.nn.batch import Batch
from qlib_ext.nn.intrinsic import IntrinsicNet, IntrinsicOptions, pairwise_hinge
from qlib_ext.nn.losses import Labels
from qlib_ext.training.preference import Preference


def test_the_hinge_over_all_partners_is_the_sum_over_all_known_pairs():
    torch.manual_seed(0)
    scores, values = torch.randn(2, 1, 1, 7, 1)
    labels = Labels(values, (torch.arange(7) < 5)[None, None, :, None])

    total = sum(pairwise_hinge(scores, labels, torch.arange(7).roll(shift)) for shift in range(7))

    s, y = scores.flatten(), values.flatten()
    expected = 2 * sum(max(0, 0.25 - (s[i] - s[j])) for i in range(5) for j in range(5) if y[i] > y[j])
    torch.testing.assert_close(total, expected / 5)


@pytest.mark.parametrize(
    ("variant", "heard"), [("lstm", ""), ("static", "q"), ("state", "q today"), ("trend", "q today earlier")]
)
def test_each_variant_hears_only_its_own_inputs(variant, heard):
    torch.manual_seed(0)
    net = IntrinsicNet(3, 1, IntrinsicOptions(variant, hidden_size=4, dimensions=5)).eval()
    history, present = torch.randn(6, 2, 7, 3), torch.ones(2, 4, 7, dtype=torch.bool)
    vectors, states = torch.randn(2, 4, 7, 5), torch.randn(3, 2, 4, 5)

    def scores(vectors, states):
        return net(Batch(history, present, present[..., None], present, {"vectors": vectors, "states": states}))

    today = torch.tensor([0, 0, 1])[:, None, None, None]
    changed = {"q": (-vectors, states), "today": (vectors, states + today), "earlier": (vectors, states + (1 - today))}
    differing = [name for name, inputs in changed.items() if not torch.equal(scores(*inputs), scores(vectors, states))]
    assert differing == heard.split()


@pytest.mark.parametrize(("top_share", "count"), [(0.01, 10), (0.5, 20)])
def test_a_state_is_the_mean_vector_of_the_days_best_held_stocks_in_the_fit_in_force(top_share, count):
    random = np.random.default_rng(0)
    vectors, returns = random.normal(size=(3, 50, 4)).astype(np.float32), random.normal(size=(8, 50))
    vectors[0], vectors[:, :5], returns[:, 5:10] = 0, 0, np.nan
    in_force, columns = np.array([0, 1, 1, 2, 2, 2]), np.array([30, 2, 7])

    context = Preference(vectors, in_force, returns, columns, top_share)(
        torch.arange(6)[None], torch.arange(3)[None, None]
    )

    for day, fit in enumerate(in_force):
        best = [sorted(range(10, 50), key=row.item)[-count:] for row in returns[day : day + 3]]
        np.testing.assert_allclose(context["states"][:, 0, day], vectors[fit][best].mean(axis=1), atol=1e-6)
        np.testing.assert_array_equal(context["vectors"][0, day], vectors[fit, columns])
