"""Preparation of a run's data, with new decisions or with those that the run has stored."""

from dataclasses import replace

from tune_tae.core.config import PreprocessingConfig, SplitConfig, TargetConfig
from tune_tae.core.dataset import Dataset
from tune_tae.core.options import SearchOptions
from tune_tae.core.search_space import SearchSpace
from tune_tae.core.threads import configure_threads
from tune_tae.evaluation.protocols import PROTOCOLS
from tune_tae.io import find_column
from tune_tae.model_selection import compute_row_digests
from tune_tae.preprocessing.batch_correction import drop_singleton_batches
from tune_tae.runs.directory import RunDirectory
from tune_tae.training.training_data import TrainingSpec
from tune_tae.workflow import resume
from tune_tae.workflow.assignment import assign_samples
from tune_tae.workflow.checksums import compute_matrix_checksum, compute_split_checksums
from tune_tae.workflow.load import InMemoryInputs, load_dataset
from tune_tae.workflow.objectives import validate_target_objectives
from tune_tae.workflow.prepare import PreparedData, prepare_data


def prepare_run(run: RunDirectory, inputs: InMemoryInputs) -> PreparedData:
    """Read and preprocess the data of `run`.

    Raises
    ------
    UserError
        If the run has trials, and its data or its preprocessing differs from theirs.
    """
    has_decisions = run.manifest.status != "preparing"
    if has_decisions:
        resume.require_input_files(run.options)
    space = run.manifest.search_space
    return prepare_search(run.options, space, inputs, run if has_decisions else None)


def prepare_search(
    options: SearchOptions,
    space: SearchSpace,
    inputs: InMemoryInputs,
    stored_run: RunDirectory | None = None,
) -> PreparedData:
    """Read the data, assign its samples and fit the final model's preprocessing.

    Parameters
    ----------
    options : SearchOptions
    space : SearchSpace
    inputs : mapping
        The objects that stand for the options `data` and `samples`.
    stored_run : RunDirectory, optional
        The run whose targets, groups and split to reuse, and whose checksums to verify.
    """
    dataset = load_dataset(options, inputs)
    with configure_threads(dataset.X.size, options.cpus):
        return _prepare_dataset(dataset, options, space, stored_run)


def _prepare_dataset(
    dataset: Dataset, options: SearchOptions, space: SearchSpace, stored_run: RunDirectory | None
) -> PreparedData:
    protocol = PROTOCOLS[options.protocol]
    batch_column = find_column(dataset.obs, options.batch) if options.batch else None
    if batch_column and protocol.preprocesses_all_samples:
        dataset = drop_singleton_batches(dataset, batch_column)
    row_digests = compute_row_digests(dataset.X)
    checksums = {"matrix": compute_matrix_checksum(dataset, row_digests)}
    if stored_run is None:
        configs = TargetConfig.from_options(options), SplitConfig.from_options(options)
        assignment = assign_samples(dataset, row_digests, *configs, protocol, batch_column)
        validate_target_objectives(options.objectives, assignment.targets)
    else:
        resume.verify_checksums(stored_run, checksums)
        assignment = resume.restore_sample_assignment(stored_run, dataset)
    assignment, order = assignment.sort_by_partition()
    # In place, so that the caller does not keep the unsorted matrix alive.
    dataset.X, dataset.obs = dataset.X[order], dataset.obs.iloc[order]
    checksums |= compute_split_checksums(dataset.obs, assignment, batch_column)

    training_spec = TrainingSpec(
        dataset=dataset,
        groups=assignment.groups,
        targets=assignment.targets,
        config=replace(PreprocessingConfig.from_options(options), batch=batch_column),
        model_spec=space.model_spec,
        max_latent_dim=max(space.get_latent_dims()),
        protocol=protocol,
    )
    if stored_run is None:
        return prepare_data(training_spec, assignment, space, checksums)
    resume.verify_checksums(stored_run, checksums)
    prepared = prepare_data(
        resume.restore_training_spec(stored_run, training_spec), assignment, space, checksums
    )
    resume.verify_preprocessing(stored_run, prepared)
    return prepared
