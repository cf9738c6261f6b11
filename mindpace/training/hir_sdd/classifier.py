"""Logistic regression: the conventional classifier, the one on nuisances alone, and the score's calibration."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize
from scipy.special import expit

from mindpace.training.hir_sdd.metrics import Values


@dataclass(frozen=True)
class Linear:
    weights: Values
    bias: float

    def __call__(self, features: ArrayLike) -> Values:
        """The log-odds of real."""
        return np.asarray(np.asarray(features) @ self.weights + self.bias, np.float64)


def fit_logistic(features: ArrayLike, real: ArrayLike, penalty: float = 1) -> Linear:
    """On [clips, features]. The classes count alike. `penalty` is on the standardised features' weights."""
    table, truth = np.asarray(features, np.float64), np.asarray(real, np.float64)
    centre, scale = table.mean(axis=0), table.std(axis=0) + 1e-6
    table = (table - centre) / scale
    shares = np.where(truth, 0.5 / truth.mean(), 0.5 / (1 - truth.mean()))

    def loss(terms: Values) -> tuple[float, Values]:
        weights = terms[:-1]
        logits = table @ weights + terms[-1]
        misses = shares * (expit(logits) - truth)
        cost = shares @ (np.logaddexp(0, logits) - truth * logits) + penalty * weights @ weights / 2
        return float(cost), np.append(misses @ table + penalty * weights, misses.sum())

    terms = optimize.minimize(loss, np.zeros(table.shape[1] + 1), jac=True, method="L-BFGS-B").x
    weights = terms[:-1] / scale
    return Linear(weights, float(terms[-1] - centre @ weights))


def calibration(scores: ArrayLike, real: ArrayLike) -> tuple[float, float]:
    """A slope and a bias. A score that points the wrong way is worth nothing, and then every chance is a half."""
    fitted = fit_logistic(np.reshape(scores, (-1, 1)), real)
    return (float(fitted.weights[0]), fitted.bias) if fitted.weights[0] > 0 else (0.0, 0.0)
