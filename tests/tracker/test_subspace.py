import numpy as np
import pytest

from testbed.tracker.crops import CELLS, EMBEDDING, cell_labels
from testbed.tracker.subspace import RIDGE, SubspaceFilter, descend, gradient

BOX = np.array([64.5, 40.5, 30, 30], np.float32)


def embedding_with_target(channel, seed=0):
    embedding = np.random.default_rng(seed).normal(0, 0.5, (EMBEDDING, CELLS, CELLS)).astype(np.float32)
    embedding[channel] += 3 * (cell_labels(BOX)[0].reshape(CELLS, CELLS) > 0)
    return embedding


def loss(omega, rows, labels, weights, ridge):
    """The paper's equations 4 to 6."""
    return weights @ np.logaddexp(0, -(2 * labels - 1) * (rows @ omega)[:, 0]) + ridge * np.square(omega).sum() / 2


@pytest.fixture
def dataset():
    return [part.astype(float) for part in SubspaceFilter(embedding_with_target(0), BOX, 10).dataset()]


def test_the_gradient_is_that_of_the_loss(dataset):
    omega, direction = np.random.default_rng(1).normal(0, 0.3, (2, EMBEDDING + 1, 1))
    rise = loss(omega + 1e-6 * direction, *dataset, RIDGE) - loss(omega - 1e-6 * direction, *dataset, RIDGE)
    assert (gradient(omega, *dataset, RIDGE)[0] * direction).sum() == pytest.approx(rise / 2e-6, rel=1e-5)


def test_the_papers_update_lowers_the_loss(dataset):
    zero = np.zeros((EMBEDDING + 1, 1))
    assert loss(descend(zero, *dataset), *dataset, 1) < loss(zero, *dataset, 1) - 0.005


def test_a_new_look_is_learnt_and_the_first_is_never_forgotten():
    subspace, middle = SubspaceFilter(embedding_with_target(0), BOX, capacity=3), cell_labels(BOX)[0] == 1
    assert subspace.logits(embedding_with_target(1, seed=99))[middle].mean() < 0
    for seed in range(1, 8):
        subspace.remember(embedding_with_target(1, seed), BOX)
    subspace.refit()
    assert len(subspace.dataset()[0]) == 3 * CELLS**2
    assert all(subspace.logits(embedding_with_target(channel, seed=99))[middle].mean() > 0 for channel in (0, 1))
