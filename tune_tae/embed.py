"""The command `python -m tune_tae.embed`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tune_tae.cli.app import print_messages, run_commands
from tune_tae.core.embedding_options import EmbeddingOptions


def run_embed_command(
    run: str | None = None,
    /,
    *,
    data: str,
    out: Path,
    samples: str | None = None,
    options: Annotated[EmbeddingOptions | None, Parameter(name="*")] = None,
) -> None:
    """Embed samples with a saved model, predict their targets, and flag outliers.

    Parameters
    ----------
    run
        A run directory or a model directory. Default: the newest run.
    data
        The matrix. Without --align, it must hold the kind of values that the model was trained on.
    out
        The file to write: .tsv, .csv, .parquet or .h5ad.
    samples
        A sample sheet, for the batch of a model that corrects for one.
    """
    from tune_tae.inference.embedding import annotate_in_sample_rows, embed_dataset
    from tune_tae.inference.output import check_embedding_output, write_embedding
    from tune_tae.io.output_guard import check_output_is_not_input
    from tune_tae.runs.directory import validate_output_path
    from tune_tae.runs.model_lookup import describe_model_source, find_model

    options, out = options or EmbeddingOptions(), out.expanduser()
    validate_output_path(out)
    check_output_is_not_input(out, data, samples)
    check_embedding_output(out)
    model, opened_run = find_model(run)
    print_messages([describe_model_source(run, opened_run)])
    dataset = model.read_dataset(data, samples, options)
    embedding = annotate_in_sample_rows(model, embed_dataset(model, dataset, options))
    write_embedding(out, embedding, dataset, Path(data).expanduser())
    print_messages([*embedding.notes, f"Wrote {len(embedding.table):,} samples to {out}"])


if __name__ == "__main__":
    run_commands("python -m tune_tae.embed", run_embed_command)
