"""Recognition of the samples that a model was fitted or selected on, without their ids."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

SCORE_COUNT = 32
"""Number of factor scores that are stored per sample."""

_MIN_SCORE_COUNT = 8
_COPY_DISTANCE, _SAME_ID_DISTANCE, _EXACT_DISTANCE = 0.25, 0.7, 1e-3
_SPACING_SAMPLE_COUNT = 300


class Membership(NamedTuple):
    """Boolean masks over new samples."""

    is_known: np.ndarray
    """The values are those of a known sample, whatever the id."""
    has_known_id: np.ndarray


@dataclass(repr=False)
class SampleIndex:
    """A salted hash of the id and the top factor scores of each known sample."""

    salt: Annotated[str, Field(alias="salt")]
    id_hashes: Annotated[np.ndarray, Field(alias="id_hashes")]
    """One per row of `scores`, or empty if the samples had no ids."""
    scores: Annotated[np.ndarray, Field(alias="scores")]

    @classmethod
    def from_samples(cls, sample_ids: Iterable[object], scores: np.ndarray) -> "SampleIndex":
        """Index samples by their ids and their factor scores, of shape (n_samples, n_factors)."""
        scores = np.ascontiguousarray(scores[:, :SCORE_COUNT])
        salt = hashlib.sha256(scores.tobytes()).hexdigest()[:16]
        return cls(salt, _hash_ids(sample_ids, salt), scores)

    def match_samples(self, sample_ids: Iterable[object], scores: np.ndarray) -> Membership:
        """Find the known samples among new ones.

        A sample is known if it is much closer to an indexed sample than those are to each other.
        An equal id widens that distance, but alone it proves nothing: ids such as S01 recur.

        Parameters
        ----------
        sample_ids : iterable of shape (n_samples,)
        scores : ndarray of shape (n_samples, n_factors)
        """
        from sklearn.neighbors import NearestNeighbors

        known, scores = self.scores.astype(float), scores[:, :SCORE_COUNT].astype(float)
        neighbors = NearestNeighbors(algorithm="brute").fit(known)
        subsample = known[:: max(1, len(known) // _SPACING_SAMPLE_COUNT)]
        spacing = np.median(neighbors.kneighbors(subsample, 2)[0][:, 1])
        # In few dimensions, unrelated samples fall close to each other by chance.
        factor = _COPY_DISTANCE if known.shape[1] >= _MIN_SCORE_COUNT else _EXACT_DISTANCE
        is_known = neighbors.kneighbors(scores, 1)[0][:, 0] <= factor * spacing + 1e-6
        rows = {id_hash: row for row, id_hash in enumerate(self.id_hashes.tolist())}
        index = np.array([rows.get(key, -1) for key in _hash_ids(sample_ids, self.salt).tolist()])
        is_close = np.linalg.norm(scores - known[index], axis=1) <= _SAME_ID_DISTANCE * spacing
        return Membership(is_known | ((index >= 0) & is_close), index >= 0)


def _hash_ids(sample_ids: Iterable[object], salt: str) -> np.ndarray:
    digests = (hashlib.sha256(f"{salt}{name}".encode()).digest()[:8] for name in sample_ids)
    return np.frombuffer(b"".join(digests), dtype="<i8").copy()
