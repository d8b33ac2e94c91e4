import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tune_tae import UserError
from tune_tae.model_selection import (
    NO_FOLD,
    TEST,
    TRAIN,
    UNASSIGNED,
    VALIDATION,
    HoldoutSplitter,
    KFoldSplitter,
    PredefinedSplitter,
    Split,
    merge_groups,
    read_predefined_partitions,
    validate_predefined_split,
    validate_split,
)

SEEDS = st.integers(0, 999)


def simulate_strata_and_groups(seed):
    rng = np.random.default_rng(seed)
    return rng.choice([-1, 0, 1], 600, p=[0.2, 0.7, 0.1]), rng.integers(0, 500, 600)


def count_max_sets_per_group(set_ids, groups):
    return pd.Series(set_ids).groupby(groups).nunique().max()


@given(SEEDS, st.sampled_from([0, 0.1, 0.2, 0.3]))
def test_holdout_split_is_stratified_and_grouped(seed, test_fraction):
    strata, groups = simulate_strata_and_groups(seed)
    partitions = HoldoutSplitter(test_fraction).split_samples(strata, groups, seed).partitions
    assert count_max_sets_per_group(partitions, groups) == 1
    for stratum in (-1, 0, 1):
        counts = np.bincount(partitions[strata == stratum], minlength=3)
        expected = [0.8 - test_fraction, 0.2, test_fraction]
        assert np.allclose(counts / counts.sum(), expected, atol=0.06)


def test_holdout_split_equals_that_of_stored_runs():
    split = HoldoutSplitter(0.2).split_samples(np.arange(30) % 3, np.arange(30) * 2 // 3, 7)
    assert "".join(map(str, split.partitions)) == "110000220000000000111222002001"


def test_class_of_three_samples_is_in_every_partition():
    split = HoldoutSplitter(0.2).split_samples(np.repeat([0, 1], [50, 3]), np.arange(53), 0)
    assert sorted(split.partitions[50:]) == [TRAIN, VALIDATION, TEST]


@given(SEEDS)
def test_largest_group_is_in_the_training_set(seed):
    groups = np.maximum(np.arange(100), 69)
    partitions = HoldoutSplitter(0.2).split_samples(np.arange(100) % 2, groups, seed).partitions
    assert (partitions[0], set(partitions[70:])) == (TRAIN, {VALIDATION, TEST})


@given(SEEDS, st.integers(2, 6), st.sampled_from([0, 0.2]))
def test_folds_are_stratified_grouped_and_exclude_test_samples(seed, fold_count, test_fraction):
    strata, groups = simulate_strata_and_groups(seed)
    split = KFoldSplitter(fold_count, test_fraction).split_samples(strata, groups, seed)
    holdout = HoldoutSplitter(test_fraction).split_samples(strata, groups, seed)
    assert np.array_equal(split.test_index, holdout.test_index)
    assert np.array_equal(split.fold_ids == NO_FOLD, split.partitions == TEST)
    assert VALIDATION not in split.partitions
    assert count_max_sets_per_group(split.fold_ids, groups) == 1
    for fold in split.folds:
        index = np.concatenate([fold.train_index, fold.validation_index, split.test_index])
        assert sorted(index) == list(range(600))
    counts = pd.crosstab(split.fold_ids, strata).drop(index=NO_FOLD, errors="ignore")
    assert np.allclose(counts / counts.sum(), 1 / fold_count, atol=0.07)


def test_many_small_strata_produce_folds_of_equal_size():
    split = KFoldSplitter(5).split_samples(np.arange(40) // 2, np.arange(40), 0)
    assert [len(fold.validation_index) for fold in split.folds] == [8] * 5


def test_more_folds_than_groups_raise_user_error():
    with pytest.raises(UserError, match=r"--folds .*\(4\), got 5"):
        KFoldSplitter(5).split_samples(np.zeros(40), np.arange(40) % 4, 0)


@pytest.mark.parametrize("splitter", [HoldoutSplitter(0.2), KFoldSplitter(3, 0.2)])
def test_split_round_trips_through_per_sample_codes(splitter):
    split = splitter.split_samples(*simulate_strata_and_groups(0), 0)
    restored = Split.from_partitions(split.partitions, split.fold_ids)
    for fold, restored_fold in zip(split.folds, restored.folds, strict=True):
        assert np.array_equal(fold.train_index, restored_fold.train_index)
        assert np.array_equal(fold.validation_index, restored_fold.validation_index)


@pytest.mark.parametrize("fold_count", [1, 4])
def test_unassigned_samples_inherit_the_test_partition_of_their_group(fold_count):
    obs = pd.DataFrame({"site": ["A"] * 5 + ["b"] * 35})
    partitions = read_predefined_partitions(obs, "site=a")
    assert partitions.tolist() == [TEST] * 5 + [UNASSIGNED] * 35
    splitter = PredefinedSplitter(partitions, fold_count)
    split = splitter.split_samples(np.zeros(40), np.arange(40) // 2, 0)
    assert split.test_index.tolist() == list(range(6))
    assert len(split.folds) == fold_count
    assert all(len(fold.validation_index) >= 6 for fold in split.folds)


def test_predefined_split_must_not_divide_subjects_or_duplicates():
    split = Split.from_partitions(np.array([TRAIN, TRAIN, VALIDATION, TEST]))
    validate_predefined_split(split, [pd.Series(["a", "a", None, None])], [b"1", b"1", b"2", b"3"])
    with pytest.raises(UserError, match=r"one donor to different partitions \('b'\)"):
        validate_predefined_split(split, [pd.Series([*"abbc"], name="donor")])
    with pytest.raises(UserError, match="duplicates of 1 sample"):
        validate_predefined_split(split, [], [b"1", b"2", b"3", b"1"])


@pytest.mark.parametrize(
    ("splitter", "rare_count", "set_name"),
    [(HoldoutSplitter(0.2), 2, "test"), (KFoldSplitter(3, 0), 1, "training")],
)
def test_class_missing_from_a_required_set_raises_user_error(splitter, rare_count, set_name):
    codes = np.repeat([0, 1], [30, rare_count])
    split = splitter.split_samples(codes, np.arange(len(codes)), 0)
    with pytest.raises(UserError, match=f"class 'rare' of 'type'.* missing from a {set_name} set"):
        validate_split(
            split, codes, ["common", "rare"], label="type", requires_test=splitter.test_fraction > 0
        )


def test_too_few_groups_error_names_the_grouping():
    split = HoldoutSplitter(0.2).split_samples(np.zeros(40), np.arange(40) % 2, 0)
    with pytest.raises(UserError, match=r"grouped by donor .* 0 test.*--group none"):
        validate_split(split, requires_test=True, grouping="donor")


def test_groups_merge_through_any_shared_key():
    groups = merge_groups(pd.Series(["a", "a", None, None, "b"]), pd.Series([1, 2, 2, 3, 4]))
    assert groups.tolist() == [0, 0, 0, 1, 2]
