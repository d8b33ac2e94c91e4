import numpy as np
import pandas as pd
import pytest

from tune_tae import UserError
from tune_tae.core.config import SplitConfig, TargetConfig
from tune_tae.core.dataset import Dataset
from tune_tae.evaluation.protocols import DEFAULT_PROTOCOL
from tune_tae.model_selection import compute_row_digests
from tune_tae.workflow.assignment import assign_samples

PATIENTS = np.repeat(np.arange(60), 2)
SHEET = pd.DataFrame(
    {
        "patient": [f"p{number}" for number in PATIENTS],
        # Plates hold five samples, so every other one shares a patient with the next.
        "plate": [f"plate{number // 5}" for number in range(120)],
        "tissue": ["tumor", "normal"] * 60,
    },
    index=[f"s{number}" for number in range(120)],
    dtype=object,
)


def split_sample_sheet(sheet, batch=None, **options):
    X = np.random.default_rng(0).normal(size=(len(sheet), 30)).astype(np.float32)
    dataset = Dataset(X, pd.Index([f"g{number}" for number in range(30)]), sheet)
    configs = TargetConfig(label="tissue"), SplitConfig(**options)
    assignment = assign_samples(dataset, compute_row_digests(X), *configs, DEFAULT_PROTOCOL, batch)
    return assignment.split, dataset.notes


def count_max_sets_per_group(groups, split):
    sets = pd.Series(list(zip(split.partitions, split.fold_ids, strict=True)))
    return sets.groupby(np.asarray(groups)).nunique().max()


@pytest.mark.parametrize("folds", [1, 3])
def test_group_option_adds_to_the_detected_subjects(folds):
    split, notes = split_sample_sheet(SHEET, group="plate", folds=folds)
    assert count_max_sets_per_group(PATIENTS, split) == 1
    assert count_max_sets_per_group(SHEET["plate"], split) == 1
    assert "Grouping: plate and patient (12 groups)." in notes


def test_groups_that_connect_all_samples_raise_user_error():
    with pytest.raises(UserError, match=r"tissue and patient \(1 groups\) yields too few groups"):
        split_sample_sheet(SHEET, group="tissue")


def test_barcodes_supply_patients_missing_from_the_sample_sheet():
    barcodes = [f"TCGA-A1-{number:04d}-{kind}" for number in range(60) for kind in ("01", "11")]
    sheet = SHEET.set_axis(barcodes)
    sheet.loc[sheet["tissue"] == "normal", "patient"] = None
    assert count_max_sets_per_group(PATIENTS, split_sample_sheet(sheet)[0]) == 1


def test_patient_column_that_is_also_the_batch_groups_the_samples():
    assert count_max_sets_per_group(PATIENTS, split_sample_sheet(SHEET, batch="patient")[0]) == 1


def test_patient_ids_match_case_insensitively():
    sheet = SHEET.assign(patient=[name for n in range(60) for name in (f"p{n}", f"P{n}")])
    assert count_max_sets_per_group(PATIENTS, split_sample_sheet(sheet)[0]) == 1


def test_samples_that_follow_their_patient_into_the_test_set_are_counted():
    split, notes = split_sample_sheet(SHEET, split="plate=plate0,plate2")
    assert split.test_index.tolist() == [*range(6), *range(10, 16)]
    assert "2 more samples follow their group into the test set." in notes


@pytest.mark.parametrize(
    ("subject_count", "options", "fold_count", "has_test_set"),
    [
        (149, {}, 5, False),
        (150, {}, 1, True),
        (149, {"folds": 1}, 1, True),
        (149, {"folds": 3}, 3, False),
        (149, {"test_fraction": 0.2}, 1, True),
        (149, {"test_fraction": 0}, 1, False),
        (149, {"folds": 4, "test_fraction": 0.2}, 4, True),
        (150, {"folds": 5}, 5, True),
    ],
)
def test_default_split_depends_on_the_subject_count(
    subject_count, options, fold_count, has_test_set
):
    patients = [f"p{number // 2}" for number in range(2 * subject_count)]
    sheet = pd.DataFrame({"patient": patients, "tissue": ["tumor", "normal"] * subject_count})
    split, _ = split_sample_sheet(sheet.rename(index="s{}".format), **options)
    assert (len(split.folds), len(split.test_index) > 0) == (fold_count, has_test_set)
