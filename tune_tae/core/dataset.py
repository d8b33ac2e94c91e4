"""A matrix with its sample annotations: the output of reading and the input of preprocessing."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tune_tae.core.conversion import densify_matrix, format_cell, get_layer
from tune_tae.core.errors import UserError, format_names

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass
class Dataset:
    """A matrix of samples and features, with one row of annotations per sample.

    Attributes
    ----------
    X : ndarray of shape (n_samples, n_features)
        float32 values in file order. NaN is a missing value; no value is infinite.
    feature_names : Index of shape (n_features,)
        Unique feature names.
    obs : DataFrame of shape (n_samples, n_columns)
        Sample annotations, indexed by unique sample id. A cell is a string or None.
    notes : list of str
        One sentence for everything that the reader dropped, merged or guessed.
    layout_summary : list of str
        One line for each layout decision, with its evidence.
    """

    X: np.ndarray
    feature_names: pd.Index
    obs: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    layout_summary: list[str] = field(default_factory=list)

    @property
    def sample_ids(self) -> pd.Index:
        """The index of `obs`."""
        return self.obs.index

    @classmethod
    def from_anndata(cls, adata: "AnnData", layer: str | None = None) -> "Dataset":
        """Copy an AnnData object, without the name and label cleaning of `read_dataset`.

        Parameters
        ----------
        adata : AnnData of shape (n_samples, n_features)
            Dense or sparse. Its `obs` cells are converted to strings.
        layer : str, optional
            The layer to copy in place of ``X``; ``"raw"`` copies ``raw.X``.

        Returns
        -------
        Dataset

        Raises
        ------
        UserError
            If the layer does not exist, a name is repeated or a value is infinite.
        """
        matrix, feature_names = get_layer(adata, layer)
        for axis, names in [("obs", adata.obs_names), ("var", feature_names)]:
            if not names.is_unique:
                raise UserError(
                    f"adata.{axis}_names contains the duplicates "
                    f"{format_names(names[names.duplicated()])}, expected unique names; call "
                    f"adata.{axis}_names_make_unique()."
                )
        values = densify_matrix(matrix)
        if np.isinf(values).any():
            raise UserError("adata contains infinite values; expected finite values or NaN.")
        columns = {
            str(name): [format_cell(cell) or None for cell in column.array]
            for name, column in adata.obs.items()
        }
        obs = pd.DataFrame(columns, index=adata.obs_names.rename("sample"), dtype=object)
        return cls(values, feature_names.rename(None), obs)

    def to_anndata(self) -> "AnnData":
        """Return an AnnData object of shape (n_samples, n_features) that shares `X`.

        The columns of `obs` become categorical, so that missing cells can be written to h5ad.
        """
        try:
            from anndata import AnnData
        except ImportError as error:
            raise UserError(
                "to_anndata requires the anndata package; install tune-tae[h5ad]."
            ) from error
        obs = self.obs.astype("category")
        if obs.index.name in obs:  # h5ad stores the index as a column of its name.
            obs = obs.rename_axis(None)
        return AnnData(self.X, obs=obs, var=pd.DataFrame(index=self.feature_names))
