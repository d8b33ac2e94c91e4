"""The command `python -m tune_tae.sample`."""

from pathlib import Path

from tune_tae.cli.app import print_messages, run_commands


def run_sample_command(
    run: str | None = None, /, *, out: Path, count: int = 10, seed: int = 0
) -> None:
    """Generate simulated samples from a VAE.

    Parameters
    ----------
    run
        A run directory or a model directory. Default: the newest run.
    out
        The table to write: .tsv, .csv or .parquet.
    count
        The number of samples, at most 100,000.
    seed
        The seed of the random draws.
    """
    from tune_tae.io.output_guard import check_table_output
    from tune_tae.io.table_writer import write_table
    from tune_tae.runs.model_lookup import describe_model_source, find_model

    out = out.expanduser()
    check_table_output(out, r"sample\t.*\ngenerated1\t")
    model, opened_run = find_model(run)
    print_messages([describe_model_source(run, opened_run)])
    write_table(out, model.sample(count, seed=seed).reset_index())
    print_messages([*model.caveats, f"Wrote {count:,} simulated samples to {out}"])


if __name__ == "__main__":
    run_commands("python -m tune_tae.sample", run_sample_command)
