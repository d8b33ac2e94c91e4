from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import SMALL, create_small_cohort
from tune_tae.core.options import IN_MEMORY, SearchOptions
from tune_tae.core.space_parsing import load_space
from tune_tae.workflow.prepare_run import prepare_search

MATRIX, SHEET = create_small_cohort()
PARTS = np.array(["train", "train", "train", "validation", "test"])
SHEET = SHEET.assign(part=PARTS[pd.factorize(SHEET["patient"])[0] % 5])


def corrupt_samples(rows):
    matrix, sheet, rng = MATRIX.copy(), SHEET.copy(), np.random.default_rng(1)
    matrix.loc[rows] = rng.permuted(MATRIX[rows].to_numpy(), axis=1) * 7 - 3
    matrix.loc[rows, matrix.columns[:20]] = np.nan
    sheet.loc[rows, "kind"] = rng.permutation(SHEET.loc[rows, "kind"])
    return {"data": matrix, "samples": sheet}


@pytest.mark.parametrize("space", ["coast", "vae"])
def test_held_out_samples_affect_neither_preprocessing_nor_training(search, space):
    overrides = SMALL if space == "coast" else {"latent_dim": 4}
    options = {
        "split": "part",
        "batch": "lab",
        "top_features": 200,
        "space": space,
        "set": overrides,
    }
    options |= {"trials": 1, "epochs": 10, "confirm": 0}
    clean = search(data=MATRIX, samples=SHEET, **options)
    changed = search(**corrupt_samples(SHEET["part"] != "train"), **options)
    first, second = (
        joblib.hash([m.preprocessor, m.projection, m.weights, m.probes])
        for m in (clean.model, changed.model)
    )
    assert first == second
    assert clean.table["score"][0] != changed.table["score"][0]


def test_test_set_affects_neither_trials_nor_the_saved_model(search):
    options = {"split": "part", "batch": "lab", "trials": 10}
    clean = search(data=MATRIX, samples=SHEET, **options)
    changed = search(**corrupt_samples(SHEET["part"] == "test"), **options)
    assert clean.run.load_trials() == changed.run.load_trials()
    assert joblib.hash(clean.model) == joblib.hash(
        replace(changed.model, origin=clean.model.origin)
    )
    assert not clean.test_results.equals(changed.test_results)


def test_permuted_labels_are_reported_at_chance(search):
    matrix, sheet = create_small_cohort(500)
    sheet["kind"] = np.random.default_rng(3).permutation(sheet["kind"])
    result = search(data=matrix, samples=sheet)
    chosen = result.test_results.loc["chosen"]
    assert chosen["balanced_accuracy_low"] < 0.5 < chosen["balanced_accuracy_high"]
    assert result.verdict.startswith("The search found kind not predictable")
    assert "not significantly better than chance at kind" in result.verdict


def test_batch_driven_labels_are_at_chance_after_correction(search):
    rng = np.random.default_rng(0)
    batch = np.arange(900) % 6
    ids = pd.Index([f"s{i}" for i in range(900)], name="sample")
    noise = rng.normal(size=(900, 200)) + rng.normal(size=(6, 200))[batch]
    label = rng.random(900) < np.where(batch % 2, 0.9, 0.1)
    data = {
        "data": pd.DataFrame(noise, ids).add_prefix("g"),
        "samples": pd.DataFrame({"kind": np.where(label, "up", "down"), "lab": batch}, ids),
    }
    data["set"] = SMALL | {"latent_dim": 8}  # Room for all six batches.
    corrected = search(**data, batch="lab", epochs=10, confirm=0)
    accuracy = corrected.test_results["balanced_accuracy"]
    assert accuracy["chosen"] == pytest.approx(0.5, abs=0.1)
    assert accuracy["batch_only"] > 0.8
    assert any("is confounded with lab" in note for note in corrected.run.manifest.notes)
    assert search(**data, epochs=10, confirm=0).test_results["balanced_accuracy"]["chosen"] > 0.8


def test_patients_and_duplicates_stay_in_one_partition(search):
    matrix = MATRIX.copy()
    matrix.iloc[20:40] = matrix.iloc[:20].to_numpy()
    result = search(data=matrix, samples=SHEET, trials=1, confirm=0)
    parts = pd.read_csv(result.path / "split.tsv", sep="\t", index_col=0)["part"][matrix.index]
    assert parts.groupby(SHEET["patient"]).nunique().max() == 1
    assert parts.iloc[:20].tolist() == parts.iloc[20:40].tolist()
    assert parts.nunique() == 3


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 999), st.booleans(), st.sampled_from([".tsv", ".csv.gz", ".parquet"]))
def test_order_orientation_and_format_do_not_change_the_prepared_data(
    tmp_path, seed, transpose, suffix
):
    def hash_prepared_data(data, sheet):
        frames = {"samples": sheet} | ({"data": data} if isinstance(data, pd.DataFrame) else {})
        source = IN_MEMORY if "data" in frames else str(data)
        options = SearchOptions(data=source, samples=IN_MEMORY, label="kind", batch="lab")
        prepared = prepare_search(options, load_space("mse"), frames)
        fit = joblib.hash([prepared.final.features, prepared.final.fitted])
        return fit, prepared.checksums, [*prepared.dataset.sample_ids]

    table = MATRIX.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    table, path = table.T if transpose else table, tmp_path / f"matrix{suffix}"
    if suffix == ".parquet":
        table.to_parquet(path)
    else:
        table.to_csv(path, sep="\t" if suffix == ".tsv" else ",")
    assert hash_prepared_data(
        path, SHEET.sample(frac=1, random_state=seed + 1)
    ) == hash_prepared_data(MATRIX, SHEET)
