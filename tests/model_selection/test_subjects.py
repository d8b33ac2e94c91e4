import numpy as np
import pandas as pd
import pytest

from tune_tae.core.subject_headings import is_subject_header
from tune_tae.io import read_dataset
from tune_tae.model_selection import detect_subjects, merge_groups

SAMPLE_COUNT = 60
SUBJECTS = np.random.default_rng(0).permutation(SAMPLE_COUNT) // 3
VISITS = pd.Series(SUBJECTS).groupby(SUBJECTS).cumcount().to_numpy()
SUBJECT_IDS = [f"U{subject:02d}" for subject in SUBJECTS]


def simulate_log_values(*effects, sample_count=SAMPLE_COUNT, feature_count=200, seed=0):
    """Return noise plus one random profile for each level of each array in `effects`."""
    rng = np.random.default_rng(seed)
    values = rng.normal(5, 1.5, feature_count) + rng.normal(0, 0.5, (sample_count, feature_count))
    for levels in effects:
        values += rng.normal(0, 0.5, (levels.max() + 1, feature_count))[levels]
    return values.astype(np.float32)


def create_obs(columns, sample_ids=None, sample_count=SAMPLE_COUNT):
    index = sample_ids or [f"S{number:03d}" for number in range(sample_count)]
    cells = {
        name: [None if value is None else str(value) for value in values]
        for name, values in columns.items()
    }
    return pd.DataFrame(cells, index=index, dtype=object)


def assert_same_groups(grouping, expected):
    assert grouping.keys, grouping.evidence
    assert np.array_equal(merge_groups(*grouping.keys), pd.factorize(np.asarray(expected))[0])


@pytest.mark.parametrize(
    "heading",
    [
        *["patient id:ch1", "subject:ch1", "donor_id:ch2", "individual.ch1", "patient.id.ch1"],
        *["Characteristics[individual]", "characteristics_ch1.2.patient id", "cases.submitter_id"],
        *["mouse_id", "Animal", "rat no.", "MouseID", "animal #", "Pig ID", "mice"],
        *["Patient", "case id", "patient_no", "donor_name", "bcr_patient_barcode", "USUBJID"],
    ],
)
def test_subject_header_is_used_without_similarity(heading):
    grouping = detect_subjects(create_obs({heading: SUBJECT_IDS}), simulate_log_values())
    assert_same_groups(grouping, SUBJECTS)
    assert repr(heading) in grouping.evidence[0]


@pytest.mark.parametrize(
    "heading", ["patient_age", "donor sex:ch1", "mouse strain", "case_control", "rate", "sample"]
)
def test_attribute_of_subject_is_not_subject_header(heading):
    assert not is_subject_header(heading)


@pytest.mark.parametrize("heading", ["patient", "donor", "case_id", "case"])
def test_few_large_subjects_are_used_without_similarity(heading):
    subjects = np.arange(SAMPLE_COUNT) % 4
    obs = create_obs({heading: [f"D{subject}" for subject in subjects]})
    assert_same_groups(detect_subjects(obs, simulate_log_values()), subjects)


def simulate_counts(log_values):
    rng = np.random.default_rng(1)
    return rng.poisson(np.exp(log_values) * rng.uniform(1, 20, (len(log_values), 1))).astype(float)


def remove_random_values(log_values):
    return np.where(np.random.default_rng(1).random(log_values.shape) < 0.2, np.nan, log_values)


@pytest.mark.parametrize(
    ("heading", "values", "transform"),
    [
        ("Unit", SUBJECT_IDS, np.exp),
        ("pair", SUBJECTS + 1, simulate_counts),
        ("Proband-Nr", [f"{7 * subject}-x" for subject in SUBJECTS], remove_random_values),
        ("line", ["abcdefghijklmnopqrst"[s] * 4 for s in SUBJECTS], lambda x: x - x.mean(axis=0)),
        ("V3", SUBJECT_IDS, lambda x: 1 / (1 + np.exp(5 - x))),
        ("code", SUBJECT_IDS, lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)),
    ],
)
def test_arbitrary_header_is_confirmed_by_similarity(heading, values, transform):
    obs = create_obs({"visit": VISITS, heading: values, "score": SUBJECTS % 15})
    grouping = detect_subjects(obs, transform(simulate_log_values(SUBJECTS, VISITS)))
    assert_same_groups(grouping, SUBJECTS)
    assert [key.name for key in grouping.keys] == [heading]


def test_few_repeated_subjects_are_found_among_single_samples():
    subjects = np.concatenate([np.arange(195), np.arange(5)])
    obs = create_obs({"unit": subjects}, sample_count=200)
    X = simulate_log_values(subjects, sample_count=200)
    assert_same_groups(detect_subjects(obs, X), subjects)


def test_longitudinal_subjects_are_not_removed_with_the_top_components():
    subjects = np.arange(200) // 10
    obs = create_obs({"unit": subjects}, sample_count=200)
    X = simulate_log_values(subjects, sample_count=200)
    assert_same_groups(detect_subjects(obs, X), subjects)


def test_arbitrary_column_without_similarity_is_rejected_with_evidence():
    grouping = detect_subjects(create_obs({"Unit": SUBJECT_IDS}), simulate_log_values())
    assert grouping.keys == []
    assert "'Unit'" in grouping.evidence[0]


@pytest.mark.parametrize(
    "template",
    [
        "GTEX-Z{subject:02d}QX-{visit}126-SM-{number:05d}",
        "GTEX.1{subject:02d}F.0{visit}26.SM.{number:05d}",
        "gtex_a{subject:02d}b_0011_R{visit}a_SM_{number:05d}",
        "TCGA-A1-{subject:04d}-0{visit}A",
        "TARGET-20-PA{subject:04d}-0{visit}A-01R",
    ],
)
def test_known_id_pattern_is_used_without_similarity(template):
    obs = create_obs({}, format_sample_ids(template))
    assert_same_groups(detect_subjects(obs, simulate_log_values()), SUBJECTS)


def format_sample_ids(template):
    return [
        template.format(subject=subject, visit=visit, letter="TNM"[visit], number=number)
        for number, (subject, visit) in enumerate(zip(SUBJECTS, VISITS, strict=True))
    ]


@pytest.mark.parametrize(
    "template",
    [
        "P{subject}_day{visit}",
        "P{subject:02d}{letter}",
        "study-A-{subject}.{visit}",
        "{letter}_{subject}",
        "{letter}{subject}",
        "lib{number}_m{subject}_S{number}.bam",
    ],
)
def test_part_of_sample_id_is_used_only_with_similarity(template):
    obs = create_obs({}, format_sample_ids(template))
    assert_same_groups(detect_subjects(obs, simulate_log_values(SUBJECTS, VISITS)), SUBJECTS)
    assert detect_subjects(obs, simulate_log_values(VISITS)).keys == []


@pytest.mark.parametrize(
    ("heading", "levels"),
    [
        ("case", ["healthy", "lupus", "arthritis"]),
        ("Case", ["Case", "control"]),
        ("case:ch1", ["AML", "ALL", "CML", "CLL", "MDS"]),
        ("cases", ["1", "2"]),
        ("case", ["0", "1", "2"]),
        ("patient", ["yes", "no"]),
        ("subject", ["healthy", "T1D", "T2D"]),
        ("mouse", ["WT", "KO"]),
        ("animal", ["mouse", "rat", "rabbit"]),
    ],
)
def test_categories_under_subject_header_are_rejected(heading, levels):
    codes = np.arange(SAMPLE_COUNT) % len(levels)
    obs = create_obs({heading: np.array(levels)[codes]})
    grouping = detect_subjects(obs, simulate_log_values(codes))
    assert grouping.keys == []
    assert repr(heading) in grouping.evidence[0]


@pytest.mark.parametrize(
    "columns",
    [
        {"Patient": [None] * SAMPLE_COUNT},
        {"patient": [None] * SAMPLE_COUNT, "donor": [None] * SAMPLE_COUNT},
        {"PATIENT_ID": ["none"] * SAMPLE_COUNT},
        {"Patient": ["P1"] + [None] * (SAMPLE_COUNT - 1)},
        {
            "Patient": [
                None if visit else name for name, visit in zip(SUBJECT_IDS, VISITS, strict=True)
            ]
        },
        {"subject": range(SAMPLE_COUNT)},
    ],
)
def test_barcodes_identify_subjects_that_the_sample_sheet_omits(columns):
    obs = create_obs(columns, format_sample_ids("TCGA-A1-{subject:04d}-0{visit}A"))
    assert_same_groups(detect_subjects(obs, simulate_log_values()), SUBJECTS)


def test_subject_ids_match_regardless_of_letter_case():
    names = [
        name.lower() if visit else name for name, visit in zip(SUBJECT_IDS, VISITS, strict=True)
    ]
    assert_same_groups(detect_subjects(create_obs({"patient": names}), None), SUBJECTS)


@pytest.mark.parametrize(
    ("heading", "level_count", "exclude_columns"),
    [("x", 4, []), ("x", 6, []), ("batch", 20, []), ("Seq_Plate", 12, []), ("x", 20, ["x"])],
)
def test_batch_effect_is_not_a_subject(heading, level_count, exclude_columns):
    batches = np.arange(SAMPLE_COUNT) % level_count
    sample_ids = [f"B{batch}_{number}" for number, batch in enumerate(batches)]
    obs = create_obs({heading: batches + 1}, sample_ids)
    assert detect_subjects(obs, simulate_log_values(batches), exclude_columns).keys == []


def test_replicates_of_named_conditions_are_not_subjects():
    tissues = ["liver", "lung", "heart", "brain", "skin", "colon", "blood", "bone", "fat", "eye"]
    codes = np.arange(SAMPLE_COUNT) % len(tissues)
    sample_ids = [f"{tissues[code]}_{number}" for number, code in enumerate(codes)]
    obs = create_obs({"source": np.array(tissues)[codes]}, sample_ids)
    assert detect_subjects(obs, simulate_log_values(codes)).keys == []


def test_subjects_are_detected_with_subject_level_continuous_target():
    obs = create_obs({"unit": SUBJECT_IDS, "bmi": 20 + 0.7 * SUBJECTS})
    assert_same_groups(detect_subjects(obs, simulate_log_values(SUBJECTS), ["bmi"]), SUBJECTS)


def test_unrelated_columns_are_never_confirmed():
    rng = np.random.default_rng(2)
    columns = {f"c{i}": rng.integers(0, rng.integers(8, 900), SAMPLE_COUNT) for i in range(200)}
    assert detect_subjects(create_obs(columns), simulate_log_values()).keys == []


def test_constant_matrix_yields_no_subject_keys():
    X = np.ones((SAMPLE_COUNT, 20), dtype=np.float32)
    assert detect_subjects(create_obs({"unit": SUBJECT_IDS}), X).keys == []


def test_luad_patients_are_found_with_anonymous_headers_and_ids(real_data):
    dataset = read_dataset(real_data / "tcga_luad.parquet", real_data / "tcga_luad.clinical.tsv")
    obs = dataset.obs.set_axis([str(number) for number in range(len(dataset.obs))])
    obs.columns = ["unit" if name == "patient" else f"v{i}" for i, name in enumerate(obs)]
    assert [key.name for key in detect_subjects(obs, dataset.X).keys] == ["unit"]
