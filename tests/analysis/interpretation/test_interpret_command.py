import copy
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis.api import interpret_groups
from analysis.interpretation.contrast import create_contrast
from analysis.interpretation.page import _build_report_section
from analysis.interpretation.result import compute_interpretation
from analysis.latent_samples import embed_new_samples, load_run_samples
from tune_tae import UserError
from tune_tae.core.embedding_options import EmbeddingOptions
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.model_selection import TEST

UP, DOWN = ([f"simgene{i:05d}" for i in index] for index in (range(5), range(5, 10)))
GROUP_OPTIONS = ["--label", "kind", "--between", "UP", "down"]


@pytest.fixture
def run_path(finished_run, tmp_path):
    return shutil.copytree(finished_run.path, tmp_path / "run")


def read_table(path):
    return pd.read_csv(path, sep="\t")


def write_gene_sets(path, gene_sets):
    path.write_text(
        "".join("\t".join([name, "", *genes]) + "\n" for name, genes in gene_sets.items())
    )
    return path


@pytest.mark.parametrize("method", ["centroid", "svm"])
def test_simulated_genes_and_their_sets_are_recovered(run_path, cli, tmp_path, method):
    gene_sets = {
        "up set": UP,
        "down set": DOWN,
        "other": [f"simgene{i:05d}" for i in range(50, 90)],
    }
    gmt_path = write_gene_sets(tmp_path / "a.gmt", gene_sets)
    options = ["--method", method, "--top", 5, "--gene-sets", gmt_path, "--out", tmp_path / "out"]
    status, output, messages = cli("interpret", run_path, *GROUP_OPTIONS, *options)
    assert status == 0
    assert "test samples" in output
    assert str(run_path) in messages.splitlines()[0]
    genes, pathways = (read_table(tmp_path / f"out/{name}.tsv") for name in ("genes", "pathways"))
    assert genes.groupby("side")["gene"].agg(sorted).to_dict() == {"up": UP, "down": DOWN}
    assert ((genes["difference"] > 0) == (genes["side"] == "up")).all()
    assert pathways.query("q < 0.05").iloc[:, :2].to_numpy().tolist() == [
        ["up", "up set"],
        ["down", "down set"],
    ]
    held_out = read_table(tmp_path / "out/samples.tsv").query("held_out")["sample"]
    assert set(held_out) == set(
        read_table(run_path / "split.tsv").query("part == 'test'")["sample"]
    )
    report = (run_path / "report.html").read_text(encoding="utf-8")
    assert f"kind: up against down ({method}, top 5, a.gmt)" in report


@pytest.mark.parametrize("groups", [("up", "down"), ("down", "up")])
def test_group_has_one_color_in_all_figures(finished_run, groups):
    model = finished_run.model
    samples = load_run_samples(model, finished_run.run, None, LayoutHints(), [])
    result = compute_interpretation(model, create_contrast(samples, samples.obs["kind"], groups))
    figures = _build_report_section(result).figures
    assert len(figures) == 3
    for figure in figures:
        layer = figure.spec.get("layer", [figure.spec])[0]
        domain = layer["encoding"]["color"]["scale"]["domain"]
        assert tuple(level.split()[0] for level in domain) == groups


def test_model_directory_interprets_new_samples(run_path, cli, files, tmp_path):
    assert "pass them with --data" in cli("interpret", run_path / "model", *GROUP_OPTIONS)[2]
    options = ["--data", files[0], "--samples", files[1], "--out", tmp_path / "out"]
    assert cli("interpret", run_path / "model", *GROUP_OPTIONS, *options)[0] == 0
    genes = read_table(tmp_path / "out/genes.tsv")
    assert len(genes) == 2 * round(300 * stats.norm.sf(2.5))
    assert set(genes["gene"]) <= {*UP, *DOWN}


def test_gene_map_without_gene_sets_annotates_the_lists(run_path, cli, tmp_path):
    (tmp_path / "map.tsv").write_text("probe\tgene\n" + "".join(f"{p}\tESR1;PGR\n" for p in UP))
    options = ["--top", 5, "--gene-map", tmp_path / "map.tsv", "--out", tmp_path / "out"]
    assert f"ESR1;PGR ({UP[0]})" in cli("interpret", run_path, *GROUP_OPTIONS, *options)[1]
    genes = read_table(tmp_path / "out/genes.tsv").fillna("")
    assert genes["mapped_genes"].tolist() == ["ESR1;PGR"] * 5 + [""] * 5
    assert f"ESR1;PGR ({UP[0]})" in (tmp_path / "out/interpretation.html").read_text("utf-8")
    with pytest.raises(UserError, match=r"absent\.tsv"):
        interpret_groups(run_path, "kind", ("up", "down"), gene_map=tmp_path / "absent.tsv")


@pytest.mark.parametrize("method", ["centroid", "svm"])
def test_rotation_changes_only_the_single_dimension_lists(finished_run, method):
    model = finished_run.model
    samples = load_run_samples(model, finished_run.run, None, LayoutHints(), [])
    contrast = create_contrast(samples, samples.obs["subtype"], ("A", "B"))
    rotation = stats.special_ortho_group.rvs(4, random_state=0)
    weights = copy.deepcopy(model.weights)
    weights["decoder.0.weight"] = (weights["decoder.0.weight"] @ rotation).astype(np.float32)
    weights["skip.axes"] = (rotation.T @ weights["skip.axes"]).astype(np.float32)
    rotated = replace(model, weights=weights), replace(contrast, latent=contrast.latent @ rotation)
    results = [
        compute_interpretation(*pair, method=method, top=20)
        for pair in [(model, contrast), rotated]
    ]
    pd.testing.assert_frame_equal(results[0].genes, results[1].genes, atol=1e-4)
    before, after = (
        set(result.all_genes.dropna(subset="single_dimension_side")["gene"]) for result in results
    )
    assert len(before - after) > 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "lda"}, "method must be 'centroid' or 'svm', got 'lda'"),
        ({"top": 0}, "top must be an integer >= 1, got 0"),
        ({"top": 2.5}, "top must be an integer >= 1, got 2.5"),
        ({"between": "AB"}, "between must be a pair of group names, got 'AB'"),
        ({"between": ("A", "a")}, "got 'A' twice"),
        ({"between": ("A", "Z")}, "no group 'Z'; choose from 'A', 'B', 'C', 'D'"),
        ({"label": "cluster"}, "run python -m analysis.cluster"),
        ({"layr": "counts"}, "layr"),
    ],
)
def test_invalid_arguments_raise_user_error(finished_run, arguments, message):
    with pytest.raises(UserError, match=message):
        interpret_groups(
            finished_run.path, **{"label": "subtype", "between": ("A", "B")} | arguments
        )


def test_gene_sets_with_other_identifiers_raise_user_error(finished_run, tmp_path):
    gmt_path = write_gene_sets(tmp_path / "a.gmt", {"set": ["7157", "4609", "672"]})
    with pytest.raises(UserError, match="got identifiers such as '7157'"):
        interpret_groups(finished_run.path, "kind", ("up", "down"), gene_sets=gmt_path)


def test_row_order_of_stored_tables_does_not_change_the_result(run_path):
    before = interpret_groups(run_path, "kind", ("up", "down"))
    for name, column in [("latent.tsv", "z1"), ("split.tsv", "part")]:
        read_table(run_path / name).sort_values(column).to_csv(
            run_path / name, sep="\t", index=False
        )
    after = interpret_groups(run_path, "kind", ("up", "down"))
    assert after.genes.equals(before.genes)
    assert after.separation.equals(before.separation)


def test_other_gene_sets_do_not_replace_an_interpretation(run_path, cli, tmp_path):
    for name in ("first", "second"):
        gmt_path = write_gene_sets(tmp_path / name, {name: UP})
        assert cli("interpret", run_path, *GROUP_OPTIONS, "--gene-sets", gmt_path)[0] == 0
    paths = run_path.glob("interpretations/*/pathways.tsv")
    assert {read_table(path)["gene_set"][0] for path in paths} == {"first", "second"}


def test_sample_sheet_in_output_directory_is_not_replaced(run_path, cli, tmp_path):
    sheet_path = tmp_path / "samples.tsv"
    sheet_path.write_text("sample\tgroup\ns1\ta\n")
    status, _, error = cli("interpret", run_path, *GROUP_OPTIONS, "--out", tmp_path)
    assert (status, sheet_path.read_text()) == (1, "sample\tgroup\ns1\ta\n")
    assert "samples.tsv exists" in error
    assert not (tmp_path / "genes.tsv").exists()


def test_cross_validated_run_is_evaluated_out_of_fold_by_subject(search):
    result = search(folds=3, test_fraction=0, trials=1, epochs=2, confirm=0)
    interpretation = interpret_groups(result.path, "kind", ("up", "down"))
    assert "On 150 out-of-fold samples from 136 subjects" in interpretation.sentences[0]
    assert interpretation.samples["held_out"].all()


def test_supervised_model_does_not_separate_a_random_label_on_its_own_data(search, files):
    sheet = read_table(files[1]).set_index("sample")
    sheet["coin"] = np.random.default_rng(0).choice(["heads", "tails"], len(sheet))
    hyperparameters = {"latent_dim": 4, "widths": "16", "supervised_dims": 1}
    options = {"supervised": True, "set": hyperparameters, "trials": 1, "epochs": 2, "confirm": 0}
    result = search(samples=sheet, label="coin", **options)
    stored = load_run_samples(result.model, result.run, None, LayoutHints(), [])
    embedded = embed_new_samples(result.model, result.run, files[0], sheet, EmbeddingOptions(), [])
    index = stored.obs.index.get_indexer(embedded.obs.index)
    assert np.array_equal(embedded.latent, stored.latent[index])
    assert np.array_equal(embedded.is_seen, stored.split.partitions[index] == 0)
    separation = interpret_groups(
        result.path, "coin", ("heads", "tails"), data=files[0], samples=sheet
    ).separation
    assert separation["balanced_accuracy_low"].max() < 0.5

    is_test = stored.split.partitions == TEST
    model_directory, arguments = result.path / "model", ("coin", ("heads", "tails"))
    interpretation = interpret_groups(model_directory, *arguments, data=files[0], samples=sheet)
    assert set(interpretation.samples["sample"]) == set(stored.obs.index[is_test])
    training_matrix = read_table(files[0]).set_index("gene").T.loc[stored.obs.index[~is_test]]
    with pytest.raises(UserError, match="pass the run directory"):
        interpret_groups(model_directory, *arguments, data=training_matrix, samples=sheet)
    note = result.model.embed(files[0]).notes[-1]
    assert note.startswith(f"{np.sum(~is_test)} of {len(sheet)} samples were in this supervised")
