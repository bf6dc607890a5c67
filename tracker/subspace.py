"""OSSL's semantic branch: a logistic filter over the embedding, learnt online from a memory of samples."""

from collections import deque
from typing import Any

import numpy as np

from testbed.tracker.crops import cell_labels

RIDGE = 0.01
NEWTON_STEPS = 4


def sigmoid(logits: Any, xp: Any = np) -> Any:
    return 0.5 + 0.5 * xp.tanh(logits / 2)  # cannot overflow


def as_rows(embedding: Any, xp: Any = np) -> Any:
    """Channel x cell x cell -> one row a cell, ending in a 1 for the bias."""
    rows = embedding.reshape(*embedding.shape[:-2], -1).mT
    return xp.concatenate([rows, xp.ones_like(rows[..., :1])], axis=-1)


def balanced_labels(box: Any, xp: Any = np) -> tuple[Any, Any]:
    """Whether each cell is the target, and its weight. Target and background each weigh a half."""
    middle, clear = cell_labels(box, xp)
    background = clear * xp.ones_like(middle)
    weights = middle / (middle.sum(-1)[..., None] + 1e-3) + background / (background.sum(-1)[..., None] + 1e-3)
    return 1 - background, weights / 2


def gradient(omega: Any, rows: Any, labels: Any, weights: Any, ridge: float, xp: Any = np) -> tuple[Any, Any]:
    """The paper's equation 10, for a column `omega`. Also each row's curvature."""
    chance = sigmoid((rows @ omega)[..., 0], xp)
    return rows.mT @ (weights * (chance - labels))[..., None] + ridge * omega, weights * chance * (1 - chance)


def fit_newton(rows: Any, labels: Any, weights: Any, xp: Any = np, solve: Any = np.linalg.solve) -> Any:
    """Starts from zero, where the curvature is greatest, so the first steps cannot overshoot as a warm start can."""
    omega = xp.zeros_like(rows[..., :1, :]).mT
    ridge = RIDGE * xp.eye(rows.shape[-1], dtype=rows.dtype, device=rows.device)
    for _ in range(NEWTON_STEPS):
        slope, curvature = gradient(omega, rows, labels, weights, RIDGE, xp)
        omega = omega - solve(rows.mT @ (rows * curvature[..., None]) + ridge, slope)
    return omega


def descend(omega: Any, rows: Any, labels: Any, weights: Any, rate: float = 0.001, steps: int = 20) -> Any:
    """The paper's Algorithm 1, with its rate and unit ridge. Its equation 11 adds the gradient, which would climb."""
    for _ in range(steps):
        omega = omega - rate * gradient(omega, rows, labels, weights, ridge=1.0)[0]
    return omega


class SubspaceFilter:
    """Keeps the first sample for good and the newest others. Samples weigh the same."""

    def __init__(self, embedding: np.ndarray, box: np.ndarray, capacity: int) -> None:
        self._first = self._sample(embedding, box)
        self._others: deque[tuple[np.ndarray, ...]] = deque(maxlen=capacity - 1)
        self.refit()

    @staticmethod
    def _sample(embedding: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, ...]:
        return as_rows(embedding), *balanced_labels(box)

    def remember(self, embedding: np.ndarray, box: np.ndarray) -> None:
        self._others.append(self._sample(embedding, box))

    def dataset(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, labels, weights = map(np.concatenate, zip(self._first, *self._others, strict=True))
        return np.asfortranarray(rows), labels, weights / (1 + len(self._others))

    def refit(self) -> None:
        self.omega = fit_newton(*self.dataset())

    def descend(self) -> None:
        self.omega = descend(self.omega, *self.dataset())

    def logits(self, embedding: np.ndarray) -> np.ndarray:
        """For each cell, in row order, the log-odds that it is the target."""
        return self.omega[:-1, 0] @ embedding.reshape(len(embedding), -1) + self.omega[-1]
