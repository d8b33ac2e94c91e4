"""Small seeded versions of `benchmarks/calibration.py`, with its limits."""

import pytest

from benchmarks import calibration


@pytest.mark.parametrize("design", [((4, 1, 1, 1, 1), (1,)), ((4, 4), (1, 2, 10))])
def test_equal_methods_are_rarely_distinguished_on_eight_subjects(design):
    rates = calibration.measure_false_claims(design, 150)
    assert 0 < rates.mean() <= calibration.MAX_FALSE_CLAIM_RATE


def test_probe_with_one_random_prediction_per_subject_is_flagged():
    rates = calibration.measure_false_passes(((5, 5), (10,)), 200)
    assert rates.max() <= calibration.MAX_FALSE_PASS_RATE


def test_corrected_metrics_of_random_targets_average_to_chance_level():
    table = calibration.measure_selection_bias(3, (4, 8, 8), 20)
    assert abs(table.corrected_bias.mean()) <= calibration.MAX_BIAS < table.uncorrected_bias.max()
    assert table.above_chance.mean() <= calibration.MAX_FALSE_CLAIM_RATE
