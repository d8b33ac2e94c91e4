from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
import pytest
from pydantic import Field

from tune_tae.core.errors import UserError
from tune_tae.core.metrics import METRICS, get_metric_spec
from tune_tae.core.serialization import deserialize_record, serialize_record
from tune_tae.evaluation.result_tables import compare_methods
from tune_tae.evaluation.samples import EvaluationSamples, SampleResults
from tune_tae.evaluation.targets import (
    TARGET_KINDS,
    RegressionTarget,
    StoredTarget,
    create_targets,
    register_target,
)

TIMES = [str(time) for time in range(40)]


def create_obs(**columns):
    """Repeat each column's cells to 40 samples."""
    cells = {name: (list(values) * 40)[:40] for name, values in columns.items()}
    return pd.DataFrame(cells, index=[f"s{i}" for i in range(40)], dtype=object)


def encode_survival(times, events, event_column="status"):
    obs = create_obs(time=times, **{event_column: events})
    (target,) = create_targets(obs, survival=[f"time,{event_column}"])
    return target.encode_values(obs)


@pytest.mark.parametrize(
    ("cells", "argument", "expected_kind"),
    [
        (["LumA", "Basal", "Her2"], "x", "class"),
        (["0", "1"], "x", "class"),
        (["0.5", "10"], "x", "class"),
        (["1", "2.0", "3"], "x", "class"),
        (["1", "2", "3", "X"], "x", "class"),
        (TIMES, "x", "continuous"),
        (["0.1", "0.2", "0.4", None], "x", "continuous"),
        (["1", "2", "3"], "x:continuous", "continuous"),
        (["0.1", "0.2", "0.4"], "X:Class", "class"),
    ],
)
def test_kind_is_inferred_or_overridden_and_reported(cells, argument, expected_kind):
    notes = []
    (target,) = create_targets(create_obs(x=cells), targets=[argument], notes=notes)
    assert (target.name, target.kind) == ("x", expected_kind)
    assert notes[0].startswith(f"Target: x ({expected_kind}")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0,5", "1,25", "3", None], [0.5, 1.25, 3, np.nan]),
        (["0,125", "1,250", "3"], [0.125, 1.25, 3]),
        (["1,200.5", "3.5", "1e3"], [1200.5, 3.5, 1000]),
        (["45%", "2.5 %", "-1%"], [45, 2.5, -1]),
        ([1.5, 2, np.nan, 4], [1.5, 2, np.nan, 4]),
    ],
)
def test_numbers_are_parsed_as_spreadsheets_write_them(cells, expected):
    obs = create_obs(x=cells)
    (target,) = create_targets(obs, targets=["x:continuous"])
    np.testing.assert_array_equal(target.encode_values(obs)[: len(cells), 0], expected)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([*TIMES[1:], ">89"], {"targets": ["x"]}, "'>89', expected numbers"),
        ([*TIMES[1:], "inf"], {"targets": ["x"]}, "'inf', expected numbers"),
        ([*TIMES[1:], "5%"], {"targets": ["x"]}, "'5%', expected numbers"),
        ([*TIMES[1:], "1,234"], {"targets": ["x"]}, "decimal or a thousands separator"),
        (["7"], {"targets": ["x:continuous"]}, "7 in every sample"),
        (["1", "2"] + [None] * 38, {"targets": ["x:continuous"]}, "10 subjects, got 2"),
        (TIMES, {"label": "x"}, "is continuous .* pass --target x"),
        ([f"id{i}" for i in range(40)], {"label": "x"}, "may be an identifier column"),
        (["a"], {"label": "x"}, "requires 2 classes"),
        ([None], {"targets": ["x"]}, "requires 2 classes"),
        (["a"] * 38 + ["b"] * 2, {"label": "x"}, "'b' have too few subjects"),
        ("ab", {"label": "x", "targets": ["X"]}, "more than once"),
        ("ab", {"targets": ["x:ordinal"]}, "one of 'class'.*got 'ordinal'"),
        ("ab", {"targets": ["x:survival"]}, "requires two columns"),
        ("ab", {"targets": ["y"]}, "'y'"),
        ("ab", {"survival": ["x"]}, "TIME,EVENT, got 'x'"),
        ("ab", {"survival": ["x,x"]}, "two different columns"),
        ("abc", {"label": "x", "positive": "a"}, "exactly two classes"),
        (TIMES, {"targets": ["x"], "positive": "a"}, "requires a target with two classes"),
    ],
)
def test_invalid_columns_raise_user_error(cells, options, message):
    with pytest.raises(UserError, match=message):
        create_targets(create_obs(x=cells), **options)


def test_column_names_may_contain_the_separators():
    obs = create_obs(**{"a:class": TIMES, "time, days": TIMES, "OS": "01"})
    created = create_targets(obs, targets=["a:class"], survival=["time, days,OS"])
    assert [target.columns for target in created] == [["a:class"], ["time, days", "OS"]]
    assert created[0].kind == "continuous"


@pytest.mark.parametrize(
    ("cells", "positive", "expected"),
    [
        (["cancer", "healthy"], None, "cancer"),
        (["mutated", "wild_type"], None, "mutated"),
        (["cancer", "healthy"], "Healthy", "healthy"),
        (["Aa", "aa"], "Aa", "Aa"),
    ],
)
def test_positive_class_is_second(cells, positive, expected):
    (target,) = create_targets(create_obs(x=cells), label="x", positive=positive)
    assert target.classes[1] == expected


@pytest.mark.parametrize("options", [{"label": "x"}, {"targets": ["x"]}])
def test_class_with_too_few_subjects_is_reported_and_excluded(options):
    obs, notes = create_obs(x=["rare"] * 6 + ["a", "b"] * 17), []
    groups = np.concatenate([[0, 0, 0, 1, 1, 1], np.arange(2, 36)])
    (target,) = create_targets(obs, groups=groups, notes=notes, **options)
    y = target.encode_values(obs)
    assert target.classes == ["a", "b"]
    assert "'rare'" in notes[1]
    assert target.get_strata(y)[:8].tolist() == [-1] * 6 + [0, 1]
    np.testing.assert_array_equal(
        target.get_regression_response(y)[5:8], [[np.nan] * 2, [1, 0], [0, 1]]
    )


@pytest.mark.parametrize(
    "events",
    [
        ("1", "0"),
        ("1.0", "0,0"),
        ("TRUE", "FALSE"),
        ("Dead", "Alive"),
        ("1:DECEASED", "0:LIVING"),
        ("1:Recurred/Progressed", "0:DiseaseFree"),
        ("yes", "No"),
        (True, False),
    ],
)
def test_event_codings_give_the_same_values(events):
    expected = np.column_stack([np.arange(40), np.arange(1, 41) % 2])
    np.testing.assert_array_equal(encode_survival(TIMES, events), expected)


def test_status_without_time_and_time_without_status_are_missing():
    y = encode_survival([None, *TIMES[1:]], ["1", None, *"10" * 19])
    assert np.isnan(y[:2]).all()
    assert not np.isnan(y[2:]).any()


@pytest.mark.parametrize(
    ("times", "events", "event_column", "message"),
    [
        (TIMES, "12", "status", "'1', '2', which is an ambiguous coding"),
        (TIMES, "012", "status", "ambiguous coding"),
        ("01", TIMES, "status", "TIME,EVENT"),
        (TIMES, "01", "censored", "suggests that 1 or TRUE means no event"),
        (["-3", *TIMES[1:]], "01", "status", "negative times .*-3, in 's0'"),
        (TIMES, "111" + "0" * 37, "status", "too few events: 3 subjects"),
        (
            ["5", None],
            ["Dead", "Alive"],
            "status",
            "20 of 20 censored samples have a missing survival time",
        ),
    ],
)
def test_invalid_survival_columns_raise_user_error(times, events, event_column, message):
    with pytest.raises(UserError, match=message):
        encode_survival(times, events, event_column)


@pytest.fixture
def obs():
    return create_obs(tissue=["tumor", "normal", None], age=TIMES, time=TIMES, OS=["1", "0", None])


@pytest.fixture
def targets(obs):
    return create_targets(obs, survival=["time,OS"], targets=["age"], label="tissue")


def test_targets_round_trip_through_serialization(targets):
    @dataclass
    class Stored:
        targets: Annotated[list[StoredTarget], Field(alias="targets")]

    content = serialize_record(Stored(targets))
    assert content["targets"] == [
        {"kind": "class", "name": "tissue", "columns": ["tissue"], "classes": ["normal", "tumor"]},
        {"kind": "continuous", "name": "age", "columns": ["age"]},
        {"kind": "survival", "name": "OS", "columns": ["time", "OS"]},
    ]
    assert deserialize_record(Stored, content, "model.json").targets == targets
    with pytest.raises(UserError, match="got 'ordinal'"):
        deserialize_record(Stored, {"targets": [{"kind": "ordinal"}]}, "model.json")


def test_prediction_columns_are_named_after_their_target(obs, targets):
    Z, columns = np.random.default_rng(0).normal(size=(40, 3)), {}
    for target in targets:
        probe = target.fit_probe(Z, target.encode_values(obs))
        columns |= target.tabulate_predictions(target.predict(probe, Z))
    assert list(pd.DataFrame(columns).dropna(axis=1)) == [
        "tissue_prediction",
        "tissue_probability_normal",
        "tissue_probability_tumor",
        "age_prediction",
        "OS_risk",
    ]


def test_target_without_values_gives_undefined_metrics_and_a_flag(obs, targets):
    Z = np.random.default_rng(0).normal(size=(40, 3))
    for target in targets:
        y = target.encode_values(obs) * np.nan
        predictions = target.predict(target.fit_probe(Z, y), Z)
        assert np.isfinite(predictions).all()
        assert np.isnan(
            list(target.compute_metrics(y, predictions, np.ones((1, 40))).values())
        ).all()
        assert target.detect_degenerate_probe(y, predictions, np.arange(40))


def test_every_metric_is_registered_under_its_kind():
    for kind, target_type in TARGET_KINDS.items():
        assert {get_metric_spec(name).target_kind for name in target_type.metric_ranges} == {kind}


def test_registered_kind_is_selectable_and_gets_intervals(monkeypatch, obs):
    for registry in (TARGET_KINDS, METRICS):
        monkeypatch.setattr(registry, "_entries", dict(registry))

    @register_target
    @dataclass
    class RoundedTarget(RegressionTarget):
        kind, primary_metric = "rounded", "match_rate"
        metric_ranges: ClassVar = {"match_rate": (0, 1)}

        def compute_primary_metric(self, y, predictions, weights, fold_ids=None):
            return weights @ (y == predictions.round())[:, 0] / weights.sum(axis=1)

        def compute_metrics(self, *arguments):
            return {"match_rate": self.compute_primary_metric(*arguments)}

    (target,) = create_targets(obs, targets=["age:rounded"])
    y = target.encode_values(obs)
    samples = EvaluationSamples([target], {"age": y}, np.arange(40))
    row = compare_methods(samples, {"chosen": SampleResults({"age": y.clip(10)})})[1].iloc[0]
    assert (row.kind, row.metric, row.value) == ("rounded", "match_rate", 0.75)
    assert row.high - row.low == pytest.approx(2 * 2.023 * np.sqrt(0.75 * 0.25 / 39), abs=1e-3)
    assert get_metric_spec("age/match_rate").target_kind == "rounded"
