import io
import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

LEADING_COLUMNS = (
    "rank, trial, status, model, loss, metric, latent_dim, multiplier, epoch, score, "
    "balanced_accuracy, accuracy, plain_accuracy, auc, f1, precision, recall, neighbor_recall, "
    "reconstruction_r2, degenerate"
)


def read_trial_table(cli, result, *options):
    return pd.read_csv(io.StringIO(cli("summarize", result.path, "--format", "csv", *options)[1]))


def test_all_formats_show_the_same_ranking(finished_run, cli):
    table = read_trial_table(cli, finished_run)
    assert ", ".join(table.columns[:20]) == LEADING_COLUMNS
    assert table["score"].is_monotonic_decreasing
    outputs = {
        name: cli("summarize", finished_run.path, "--format", name)[1]
        for name in ("table", "markdown", "json")
    }
    assert [row["trial"] for row in json.loads(outputs.pop("json"))] == table["trial"].tolist()
    assert f"| 1 | {table['trial'][0]} | {table['status'][0]} |" in outputs["markdown"]
    for output in outputs.values():
        assert f"{table['score'][0]:.3f}" in output
        assert "all_features" in output
        assert "the chosen model predicts kind" in output
        assert "study" not in output


def test_sort_follows_the_direction_of_the_metric(finished_run, cli):
    table = read_trial_table(cli, finished_run, "--sort", "Total_Loss")
    assert table.loc[table["degenerate"].isna(), "total_loss"].is_monotonic_increasing
    assert "--sort must be one of" in cli("summarize", finished_run.path, "--sort", "acc")[2]


def test_every_format_names_the_run_that_was_opened(finished_run, cli):
    assert cli("summarize", finished_run.path.parent)[1].startswith(f"Run {finished_run.path}\n")
    assert (
        cli("summarize", finished_run.path.parent, "--format", "csv")[2]
        == f"Run {finished_run.path}\n"
    )


def test_each_target_has_its_metric_and_its_own_flag(multi_target_run, cli):
    table = read_trial_table(cli, multi_target_run, "--sort", "event/c_index")
    assert table["event/c_index"].is_monotonic_decreasing
    output = cli("summarize", multi_target_run.path, "--format", "markdown")[1]
    rows = output.partition("## Targets")[2].partition("##")[0].splitlines()
    assert "probe" not in next(row for row in rows if row.startswith("| kind |"))
    assert "no better than chance" in next(row for row in rows if row.startswith("| coin |"))
    assert re.search(r"coin(, event)?: probe no better than chance", output)
    assert "Trials by out-of-fold score" in output


def test_pareto_column_marks_the_undominated_trials(multi_target_run, finished_run, cli):
    table = read_trial_table(cli, multi_target_run)
    points = table[["score", "neighbor_recall"]].to_numpy()
    is_dominated = [((points >= p).all(axis=1) & (points > p).any(axis=1)).any() for p in points]
    assert (~table["pareto"]).tolist() == is_dominated
    assert "Pareto front of score and neighbor recall" in cli("summarize", multi_target_run.path)[1]
    assert "pareto" not in finished_run.table


def test_escape_sequences_and_a_high_sinkhorn_error_are_shown_as_text(finished_run, cli, tmp_path):
    path = shutil.copytree(finished_run.path, tmp_path / "copy")
    for trial_path in path.glob("trials/*/trial.json"):
        trial = json.loads(trial_path.read_text())
        trial["history"] = [metrics | {"sinkhorn_error": 0.6} for metrics in trial["history"]]
        trial_path.write_text(json.dumps(trial | {"error": "\x1b[2J\x9b\rtext"}))
    for output_format in ("table", "markdown", "csv", "json"):
        output = cli("summarize", path, "--format", output_format)[1]
        assert not set(output) & set("\x1b\x9b\r"), output_format
    output = cli("summarize", path)[1]
    assert "Sinkhorn error 0.60" in output
    assert "solver of the chosen model did not converge" in output
    assert "Sinkhorn" not in cli("summarize", finished_run.path)[1]


def test_study_tables_contain_the_metrics_of_the_trials(search, cli):
    overrides = {"loss": ["mse", "coast"], "widths": "16", "latent_dim": 4}
    result = search(space="mse", set=overrides, protocol="study", trials=None, label="tissue")
    output = cli("summarize", result.path, "--format", "markdown")[1]
    sections = {part.partition("\n")[0].split(":")[0]: part for part in output.split("\n## ")}
    assert {"Baselines", "Effect of the metric", "Which conditions degenerate"} <= sections.keys()
    assert "Learned weights by multiplier, as means" in sections
    trials = {
        trial.hyperparameters["loss"]: trial
        for trial in result.run.load_trials()
        if trial.hyperparameters["metric"] == "cosine"
    }
    coast, mse = trials["coast"], trials["mse"]
    row = next(line for line in sections["Effect of COAST"].splitlines() if "cosine | 4" in line)
    expected = [
        coast.best_metrics["plain_accuracy"] - mse.best_metrics["plain_accuracy"],
        coast.history[-1]["plain_accuracy"] - mse.history[-1]["plain_accuracy"],
    ]
    assert list(map(float, row.split("|")[6:8])) == pytest.approx(expected, abs=1e-3)
    assert "\\* The plain probe predicts one class" in output


@pytest.mark.parametrize("arguments", [["search", "--help"], ["summarize", "RUN"]], ids=str)
def test_summary_commands_skip_slow_imports_and_write_utf8(finished_run, arguments, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    script = (
        "import sys, tune_tae.__main__ as commands; commands.main(); "
        "sys.exit(sorted({'torch', 'ray', 'optuna', 'sklearn', 'altair'} & {*sys.modules}) or 0)"
    )
    arguments = [argument.replace("RUN", str(finished_run.path)) for argument in arguments]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")
    assert ("chosen − pca" if "summarize" in arguments else "--space") in process.stdout.decode()
