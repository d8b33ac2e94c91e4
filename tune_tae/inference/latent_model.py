"""The saved model: preprocessing, network, probes and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, Union

import numpy as np
import pandas as pd
from pydantic import Field

from tune_tae.core.chunks import iterate_chunks
from tune_tae.core.dataset import Dataset
from tune_tae.core.embedding_options import EmbeddingOptions
from tune_tae.core.errors import UserError
from tune_tae.core.serialization import deserialize_record, serialize_record
from tune_tae.core.trial_config import TrialConfig
from tune_tae.evaluation.probe import Probe
from tune_tae.evaluation.targets import ClassificationTarget, StoredTarget
from tune_tae.inference.calibration import fit_factor_model, mask_imputed_values
from tune_tae.inference.embedding import (
    Embedding,
    annotate_in_sample_rows,
    embed_dataset,
    load_gene_map,
)
from tune_tae.inference.factor_model import FactorModel
from tune_tae.inference.generation import generate_features
from tune_tae.inference.membership import SampleIndex
from tune_tae.inference.serialization import read_model, write_model
from tune_tae.io import read_dataset
from tune_tae.preprocessing.preprocessor import Preprocessor
from tune_tae.preprocessing.projection import Projection

if TYPE_CHECKING:
    from anndata import AnnData

    from tune_tae.models.build import Network

Table: TypeAlias = Union[str, Path, pd.DataFrame, "AnnData"]
MAX_GENERATED_SAMPLE_COUNT = 100_000
_SCORING_CELL_COUNT = 30_000_000


@dataclass(repr=False)
class LatentModel:
    """A trained network with everything that is needed to apply it to new samples.

    Attributes
    ----------
    hyperparameters : dict
    projection : Projection
        From the preprocessed features to the network's inputs.
    weights : dict of ndarray
    preprocessor : Preprocessor
    targets : list of Target
    probes : dict of Probe
        By target name.
    batch_column : str or None
    origin : dict
        The run, trial, seed and epoch of the weights.
    caveats : list of str
        Sentences that every output of the model includes.
    supervised_projection : Projection or None
        From the preprocessed features to the last, supervised latent dimensions.
    factor_model : FactorModel or None
        Imputes missing features and scores outliers. None in format version 1.
    sample_index : SampleIndex or None
        Recognizes the training and validation samples. None in format version 1.
    """

    hyperparameters: Annotated[dict[str, Any], Field(alias="settings")]
    projection: Annotated[Projection, Field(alias="projection")]
    weights: Annotated[dict[str, np.ndarray], Field(alias="weights")]
    preprocessor: Annotated[Preprocessor, Field(alias="pipeline")]
    targets: Annotated[list[StoredTarget], Field(alias="targets")] = field(default_factory=list)
    probes: Annotated[dict[str, Probe], Field(alias="probes")] = field(default_factory=dict)
    batch_column: Annotated[str | None, Field(alias="batch_column")] = None
    origin: Annotated[dict[str, Any], Field(alias="origin")] = field(default_factory=dict)
    caveats: Annotated[list[str], Field(alias="caveats")] = field(default_factory=list)
    supervised_projection: Annotated[Projection | None, Field(alias="supervised_projection")] = None
    factor_model: Annotated[FactorModel | None, Field(alias="factor_model")] = None
    sample_index: Annotated[SampleIndex | None, Field(alias="sample_index")] = None

    def __repr__(self) -> str:
        feature_count = len(self.preprocessor.selected_feature_index)
        return f"LatentModel({feature_count:,} features, {self.hyperparameters})"

    @property
    def dimension_names(self) -> list[str]:
        """The names of the latent coordinates: z1, z2, ..."""
        return [f"z{number + 1}" for number in range(self.hyperparameters["latent_dim"])]

    def calibrate_outlier_scores(
        self,
        features: np.ndarray,
        groups: np.ndarray | None = None,
        held_out_features: np.ndarray | None = None,
        sample_ids: Sequence[str] = (),
    ) -> "LatentModel":
        """Return a copy with `factor_model` and `sample_index`, which do not depend on the weights.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_selected)
            The samples that `preprocessor` was fitted on, after its transform.
        groups : ndarray of shape (n_samples,), optional
            Their subjects.
        held_out_features : ndarray of shape (n_held_out, n_selected), optional
            The validation samples, after the same transform; never test samples.
        sample_ids : sequence of str, optional
            The ids of `features`, followed by those of `held_out_features`.
        """
        fill_values = self.preprocessor.get_feature_moments()[0]
        factor_model = fit_factor_model(features, groups, held_out_features, fill_values)
        scores = [
            factor_model.infer_posterior(mask_imputed_values(matrix[rows], fill_values)).scores
            for matrix in (features, held_out_features)
            if matrix is not None
            for rows in iterate_chunks(*matrix.shape, cells=_SCORING_CELL_COUNT)
        ]
        sample_index = SampleIndex.from_samples(sample_ids, np.vstack(scores))
        return replace(self, factor_model=factor_model, sample_index=sample_index)

    def embed(self, data: Table, samples: Table | None = None, **options: Any) -> Embedding:
        """Embed raw samples, predict their targets, and flag those that are out of distribution.

        Parameters
        ----------
        data : path, DataFrame or AnnData
            The matrix.
        samples : path or DataFrame, optional
            A sample sheet, for the batch of a model that corrects for one.
        **options
            The fields of `EmbeddingOptions`, such as `align`, `gene_map`, `max_missing`,
            `check_scale`, `correct_batch`, `orientation` and `layer`.

        Returns
        -------
        Embedding

        Raises
        ------
        UserError
            If the samples lack too many features, are on another scale, or have no batch.
        """
        parsed = EmbeddingOptions.parse_values(options)
        cohort = embed_dataset(self, self.read_dataset(data, samples, parsed), parsed)
        return annotate_in_sample_rows(self, cohort)

    def read_dataset(
        self,
        data: Table,
        samples: Table | None,
        options: EmbeddingOptions,
        optional_columns: Sequence[str] = (),
    ) -> Dataset:
        """Read a cohort, with the model's features as evidence of its orientation."""
        known_features = self.preprocessor.input_features
        if (gene_map := load_gene_map(options)) is not None:
            known_features = list(dict.fromkeys(chain(known_features, *gene_map.to_numpy().T)))
        uses_batch = options.correct_batch and options.align == "none"
        batch_columns = [self.batch_column] if self.batch_column and uses_batch else []
        return read_dataset(
            data,
            samples,
            hints=options,
            optional_columns=[*optional_columns, *batch_columns],
            known_features=known_features,
        )

    def predict_targets(self, latent: np.ndarray) -> dict[str, np.ndarray]:
        """Return each target's predictions, of shape (n_samples, n_outputs), by target name."""
        return {
            target.name: target.predict(self.probes[target.name], latent) for target in self.targets
        }

    def tabulate_latent(self, latent: np.ndarray, sample_ids: pd.Index) -> pd.DataFrame:
        """Tabulate coordinates of shape (n_samples, latent_dim) with the targets' predictions.

        If the first target has classes, it also gives the columns `prediction` and `probability`.
        """
        columns: dict[str, np.ndarray] = dict(zip(self.dimension_names, latent.T, strict=True))
        predictions = self.predict_targets(latent)
        if self.targets and isinstance(label := self.targets[0], ClassificationTarget):
            columns["prediction"] = np.array(label.classes)[predictions[label.name].argmax(axis=1)]
            columns["probability"] = predictions[label.name].max(axis=1).astype(np.float32)
        for target in self.targets:
            columns |= target.tabulate_predictions(predictions[target.name].astype(np.float32))
        return pd.DataFrame(columns, index=sample_ids.rename("sample"))

    def inverse_transform(self, latent: pd.DataFrame | np.ndarray) -> pd.DataFrame:
        """Decode latent points to the scale of the input; counts are returned per million.

        Parameters
        ----------
        latent : DataFrame or ndarray of shape (n_samples, latent_dim)
            Other columns of a DataFrame than z1, z2, ... are ignored.

        Returns
        -------
        DataFrame of shape (n_samples, n_inputs)
        """
        index, names = None, self.dimension_names
        if isinstance(latent, pd.DataFrame):
            index, latent = latent.index, latent.filter(names).to_numpy()
        if np.shape(latent)[1:] != (len(names),):
            raise UserError(
                f"latent must have one row per point and the columns z1 to {names[-1]}, got shape "
                f"{np.shape(latent)}"
            )
        values = self.preprocessor.inverse_transform(self.decode(np.asarray(latent)))
        return pd.DataFrame(values, index=index, columns=self.preprocessor.input_features)

    def sample(self, count: int, *, seed: int = 0) -> pd.DataFrame:
        """Generate `count` simulated samples of the selected features, on the input scale."""
        if not TrialConfig.parse_values(self.hyperparameters).model_spec.is_generative:
            raise UserError(
                f"sampling requires a generative model, got model={self.hyperparameters['model']}; "
                "run the search with --space vae"
            )
        if not 1 <= count <= MAX_GENERATED_SAMPLE_COUNT or seed < 0:
            raise UserError(
                f"--count must be from 1 to {MAX_GENERATED_SAMPLE_COUNT:,} and --seed at least 0, "
                f"got {count:,} and {seed}"
            )
        features, preprocessor = generate_features(self, count, seed), self.preprocessor
        for rows in iterate_chunks(count, len(preprocessor.input_features)):
            values = preprocessor.inverse_transform(features[rows])
            features[rows] = values[:, preprocessor.selected_feature_index]
        names = pd.Index([f"generated{number + 1}" for number in range(count)], name="sample")
        return pd.DataFrame(features, index=names, columns=preprocessor.selected_features)

    def get_feature_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the training mean and variance of each preprocessed feature."""
        if self.factor_model is None:
            return self.preprocessor.get_feature_moments()
        return self.factor_model.mean, self.factor_model.variance

    def impute_features(self, features: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        """Estimate each NaN of preprocessed `features` in place, and return them.

        `scores` are the samples' factor scores, if the caller has inferred them already.
        """
        if self.factor_model is None:
            np.copyto(features, self.get_feature_moments()[0], where=np.isnan(features))
        elif scores is not None or np.isnan(features.max(initial=0)):
            if scores is None:
                scores = self.factor_model.infer_posterior(features).scores
            self.factor_model.impute_features(features, scores)
        return features.clip(0, 1, out=features) if self.preprocessor.is_bounded else features

    def encode(self, features: np.ndarray) -> np.ndarray:
        """Map preprocessed features (n_samples, n_selected) to shape (n_samples, latent_dim)."""
        latent = self._apply_network("encode", self.projection.project_features(features))
        if self.supervised_projection is None:
            return latent
        return np.hstack([latent, self.supervised_projection.project_features(features)])

    def decode(self, latent: np.ndarray) -> np.ndarray:
        """Map latent points (n_samples, latent_dim) to shape (n_samples, n_selected)."""
        return self.projection.reconstruct_features(self._apply_network("decode", latent))

    @cached_property
    def network(self) -> "Network":
        """The torch module between the coordinates of `projection` and the latent space."""
        from tune_tae.models.build import restore_network

        axes = self.projection.axes
        input_count = len(self.projection.mean if axes is None else axes)
        return restore_network(
            TrialConfig.parse_values(self.hyperparameters), input_count, self.weights
        )

    def _apply_network(self, method_name: str, values: np.ndarray) -> np.ndarray:
        # Deferred, so that loading a model does not import torch.
        from tune_tae.models.apply import apply_function_in_batches

        return apply_function_in_batches(getattr(self.network, method_name), values)

    def save(self, directory: str | Path) -> None:
        """Write the model to `directory`, replacing a model that is there."""
        write_model(Path(directory).expanduser(), serialize_record(self))

    @classmethod
    def load(cls, directory: str | Path) -> "LatentModel":
        """Read a model of any format version, or raise a `UserError` if it is corrupt."""
        return deserialize_record(cls, read_model(Path(directory).expanduser()), directory)
