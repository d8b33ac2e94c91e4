"""An attribute vector between two groups, decoded into genes and pathways."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from analysis.interpretation.contrast import Contrast
from analysis.interpretation.enrichment import GeneSetIndex
from analysis.interpretation.gene_lists import (
    SideIndices,
    select_deviation_tails,
    select_quantile_tails,
)
from analysis.interpretation.gene_map import MAPPED_GENES_COLUMN, GeneMap
from analysis.interpretation.pathways import compute_pathway_table
from analysis.interpretation.separation import compute_separation, compute_vector_projections
from analysis.interpretation.vectors import (
    Method,
    decode_differences,
    fit_attribute_vector,
    fit_single_dimension_vector,
)
from tune_tae.core.errors import UserError
from tune_tae.inference.latent_model import LatentModel
from tune_tae.model_selection import NO_FOLD


@dataclass
class Interpretation:
    """The genes and pathways that distinguish two groups in a latent space.

    Attributes
    ----------
    title : str
    groups : tuple of str
        Names of groups A and B.
    sentences : list of str
        The separation and its limits, in words.
    notes : list of str
        The model's caveats, and what was done while reading new samples.
    genes : DataFrame
        ``gene``, ``difference`` (A minus B, on the model's value scale, such as log TPM) and
        ``side``; with a gene map also ``mapped_genes``.
    all_genes : DataFrame
        The same for every feature, and the result of the single-dimension method.
    samples : DataFrame
        Each sample's position along the vector, and along the best single dimension.
    separation : DataFrame
        AUC and balanced accuracy of both directions.
    overlap : DataFrame
        Number of genes that the two methods share.
    pathways : DataFrame or None
        ``side``, ``gene_set``, ``p``, ``q`` and the counts; None without gene sets.
    """

    title: str
    groups: tuple[str, str]
    sentences: list[str]
    notes: list[str]
    genes: pd.DataFrame
    all_genes: pd.DataFrame
    samples: pd.DataFrame
    separation: pd.DataFrame
    overlap: pd.DataFrame
    pathways: pd.DataFrame | None


def compute_interpretation(
    model: LatentModel,
    contrast: Contrast,
    *,
    method: Method = "centroid",
    top: int | None = None,
    gene_map: GeneMap | None = None,
    gene_sets: GeneSetIndex | None = None,
    source_names: Sequence[str] = (),
) -> Interpretation:
    """Fit the vector on the training samples, decode it, and evaluate it on the others.

    Parameters
    ----------
    model : LatentModel
    contrast : Contrast
    method : {"centroid", "svm"}
    top : int, optional
        Number of features on each side.
    gene_map : GeneMap, optional
        Adds each feature's genes to the tables.
    gene_sets : GeneSetIndex, optional
        Sets to test.
    source_names : sequence of str
        Names of the input files. They are part of the title, which identifies an interpretation.

    Raises
    ------
    UserError
        If the two groups have the same centroid.
    """
    training = contrast.latent[contrast.is_training], contrast.is_a[contrast.is_training]
    if not fit_attribute_vector(*training).direction.any():
        raise UserError(
            f"--between: {contrast.names[0]!r} and {contrast.names[1]!r} have the same latent "
            "centroid, so the attribute vector is zero; choose other groups or another model"
        )
    vector = fit_attribute_vector(*training, method)
    single_vector, dimension = fit_single_dimension_vector(*training)
    difference = decode_differences(model, vector)[0]
    single_difference = decode_differences(model, single_vector)[0]
    sides = select_quantile_tails(difference, top)
    single_sides = (
        select_quantile_tails(single_difference, top)
        if top
        else select_deviation_tails(single_difference)
    )
    all_genes = pd.DataFrame(
        {"gene": model.preprocessor.selected_features, "difference": difference}
    ).assign(
        side=_get_side_names(contrast.names, sides),
        single_dimension_difference=single_difference,
        single_dimension_side=_get_side_names(contrast.names, single_sides),
        **({} if gene_map is None else {MAPPED_GENES_COLUMN: gene_map.format_genes()}),
    )
    genes = all_genes.iloc[np.concatenate(sides)].filter(regex="^(?!single_dimension)")

    positions = compute_vector_projections(
        contrast, vector, partial(fit_attribute_vector, method=method)
    )
    single_positions = compute_vector_projections(
        contrast, single_vector, lambda *samples: fit_single_dimension_vector(*samples)[0]
    )
    separation = pd.DataFrame(
        [compute_separation(contrast, values) for values in (positions, single_positions)],
        index=[f"{method} vector", f"dimension {model.dimension_names[dimension]} alone"],
    ).reset_index(names="direction")
    separation["cosine_with_vector"] = [1.0, float(vector.direction @ single_vector.direction)]
    is_out_of_sample = ~contrast.is_training | (contrast.fold_ids != NO_FOLD)
    details = ", ".join([method, *([f"top {top}"] if top else []), *source_names])
    return Interpretation(
        title=f"{contrast.column}: {contrast.names[0]} against {contrast.names[1]} ({details})",
        groups=contrast.names,
        sentences=[_describe_separation(contrast, separation)],
        notes=contrast.notes,
        genes=genes.reset_index(drop=True),
        all_genes=all_genes.sort_values("difference", ascending=False),
        samples=pd.DataFrame(
            {
                "sample": contrast.sample_ids,
                "group": np.where(contrast.is_a, *contrast.names),
                "held_out": contrast.is_evaluated & is_out_of_sample,
                "position": positions,
                "single_dimension_position": single_positions,
            }
        ),
        separation=separation,
        overlap=_tabulate_overlap(contrast.names, sides, single_sides),
        pathways=gene_sets and compute_pathway_table(model, contrast, method, gene_sets, sides),
    )


def _get_side_names(names: tuple[str, str], sides: SideIndices) -> pd.Series:
    """Return the side of each listed feature, indexed by feature index."""
    return pd.concat([pd.Series(name, side) for name, side in zip(names, sides, strict=True)])


def _describe_separation(contrast: Contrast, separation: pd.DataFrame) -> str:
    vector, single = separation.itertuples()
    groups = contrast.groups[contrast.is_evaluated]
    subject_count = len(np.unique(groups))
    subjects = f" from {subject_count:,} subjects" if subject_count < len(groups) else ""
    sentence = (
        f"On {len(groups):,} {contrast.evaluation_set}{subjects}, the vector separates the groups "
        f"with an AUC of {vector.auc:.3f} and a balanced accuracy of "
        f"{vector.balanced_accuracy:.3f} (95% interval {vector.balanced_accuracy_low:.3f} to "
        f"{vector.balanced_accuracy_high:.3f})."
    )
    if contrast.bias:
        sentence += f" These figures are optimistic, as {contrast.bias}."
    if vector.balanced_accuracy_low <= 0.5:
        sentence += " That is no better than chance, so the genes may be noise."
    return (
        f"{sentence} Latent {single.direction} has an AUC of {single.auc:.3f}, and a cosine of "
        f"{single.cosine_with_vector:.2f} with the vector."
    )


def _tabulate_overlap(
    names: tuple[str, str], sides: SideIndices, single_sides: SideIndices
) -> pd.DataFrame:
    rows = [
        {
            "side": name,
            "vector_genes": len(first),
            "single_dimension_genes": len(second),
            "shared": len(np.intersect1d(first, second)),
            "jaccard": len(np.intersect1d(first, second)) / max(len(np.union1d(first, second)), 1),
        }
        for name, first, second in zip(names, sides, single_sides, strict=True)
    ]
    return pd.DataFrame(rows)
