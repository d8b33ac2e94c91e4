"""The ridge regressions of one training set, shared by the baselines and the supervised fit."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from tune_tae.core.threads import map_in_threads
from tune_tae.preprocessing.component_basis import ComponentBasis
from tune_tae.preprocessing.ridge import LinearScores, SubjectRidge


class TargetRegression:
    """Each target's response on one training set, with a cache of its ridge scores.

    Parameters
    ----------
    basis : ComponentBasis
    responses : sequence of ndarray of shape (n_samples, n_responses)
        Regression response of each target, with NaN rows for missing values.
    groups : ndarray of shape (n_samples,)
        Subject of each sample.
    """

    def __init__(
        self, basis: ComponentBasis, responses: Sequence[np.ndarray], groups: np.ndarray
    ) -> None:
        self.basis, self.responses, self.groups = basis, responses, groups
        self._scores: dict[int, list[LinearScores]] = {}

    def fit_ridge_scores(
        self, excluded_counts: Iterable[int] = ()
    ) -> dict[int, list[LinearScores]]:
        """Return each target's `SubjectRidge.fit_scores`, by excluded count; 0 is always included.

        A call that needs a new count decomposes each target's samples again, so request all counts
        at once.
        """
        if new_counts := {0, *excluded_counts} - self._scores.keys():
            scores = map_in_threads(partial(self._fit_response, counts=new_counts), self.responses)
            self._scores |= {count: [each[count] for each in scores] for count in new_counts}
        return self._scores

    def _fit_response(self, response: np.ndarray, counts: set[int]) -> dict[int, LinearScores]:
        ridge = SubjectRidge(self.basis.scores, response, self.groups)
        return {count: ridge.fit_scores(count) for count in counts}
