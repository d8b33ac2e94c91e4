import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis.interpretation.enrichment import GeneSetIndex
from analysis.interpretation.gene_map import GeneMap


def compute_overlaps(pairs, gene_sets, listed_index):
    pairs = pd.DataFrame(pairs, columns=["feature", "gene"])
    gene_map = GeneMap.from_pairs(list(pairs["feature"].unique()), pairs)
    overlaps = GeneSetIndex(gene_sets, gene_map).compute_overlaps(np.array(listed_index))
    return overlaps.set_index("gene_set")


def test_overlap_p_matches_fishers_exact_test():
    rng, genes = np.random.default_rng(0), [f"g{i}" for i in range(400)]
    gene_sets = {f"s{i}": [*rng.choice(genes[: 60 * i], 30, False), "absent"] for i in range(1, 7)}
    index = GeneSetIndex(gene_sets, GeneMap.from_pairs(genes, None))
    for row in index.compute_overlaps(np.arange(25)).itertuples():
        shared = set(gene_sets[row.gene_set]) & set(genes[:25])
        counts = [[len(shared), 25 - len(shared)], [30 - len(shared), 345 + len(shared)]]
        assert set(row.genes.split()) == shared
        assert row.overlap_p == pytest.approx(stats.fisher_exact(counts, alternative="greater")[1])


def test_genes_with_many_cpgs_are_not_enriched_by_chance():
    genes = np.repeat([f"g{i}" for i in range(660)], np.repeat([40, 2], [60, 600]))
    pairs = [(f"cg{i}", gene) for i, gene in enumerate(genes)]
    gene_sets = {
        "large": [f"g{i}" for i in range(60)],
        "planted": [f"g{i}" for i in range(100, 115)],
    }
    random_index = np.random.default_rng(0).choice(len(genes), 60, replace=False)
    overlaps = compute_overlaps(pairs, gene_sets, [*random_index, *(2400 + 2 * np.arange(40, 48))])
    large = overlaps.loc["large"]
    assert stats.hypergeom.sf(large["overlap"] - 1, 660, 60, large["list_size"]) < 1e-10
    assert large["overlap_p"] > 0.05
    assert overlaps.loc["planted", "overlap_p"] < 1e-5


@pytest.mark.parametrize(("shared_count", "expected_overlap"), [(15, 1), (3, 1), (200, 0.5)])
def test_cpg_with_several_genes_counts_once(shared_count, expected_overlap):
    pairs = [("shared", f"g{i}") for i in range(shared_count)]
    pairs += [(f"cg{i}", f"g{i}") for i in range(2000)]
    gene_sets = {"family": [f"g{i}" for i in range(100)]}
    row = compute_overlaps(pairs, gene_sets, [0, *range(1000, 1020)]).loc["family"]
    assert (row["overlap"], row["list_size"]) == (expected_overlap, 21)
    assert row["overlap_p"] > 0.3


def test_gene_map_lists_each_gene_of_a_feature_once():
    pairs = pd.DataFrame({"feature": ["c", "a", "a", "a", "x"], "gene": ["C", "A", "B", "A", "X"]})
    assert GeneMap.from_pairs(["a", "b", "c"], pairs).format_genes() == ["A;B", "", "C"]
