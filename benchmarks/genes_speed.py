"""Trials per hour of the study's network on all genes, beside the plain PyTorch baseline."""

from benchmarks import harness
from tune_tae import open_run
from tune_tae.core.threads import count_available_cpus


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--epochs", type=int, default=20, help="100 needs no extrapolation")
    arguments = parser.parse_args()
    directory, trial_count = harness.get_results_directory(arguments), count_available_cpus()
    multipliers = ",".join(str(30 + number) for number in range(trial_count))
    options = harness.get_cohort_options("brca", arguments.data_dir)
    options += ["--components", 0, "--test-fraction", 0, "--confirm", 0, "--device", "cpu"]
    options += ["--space", "mse", "--set", "loss=coast", "--set", "metric=cosine"]
    options += ["--set", "latent_dim=16", "--set", f"multiplier={multipliers}"]
    short_search, long_search = (
        harness.measure_command(
            harness.build_search_command(directory / f"genes-{count}", *options, "--epochs", count)
        )
        for count in (1, arguments.epochs)
    )
    epoch_seconds = (long_search.seconds - short_search.seconds) / (arguments.epochs - 1)
    trial_seconds = (short_search.seconds + 99 * epoch_seconds) / trial_count
    preprocessing = open_run(directory / "genes-1").run.manifest.preprocessing
    shape = sum(preprocessing["samples"].values()), preprocessing["features"]
    plain_seconds = 100 * harness.measure_plain_epoch_seconds("coast", *shape)
    print(f"tune-tae: {3600 / trial_seconds:.1f} trials an hour, in {long_search.peak_gb:.1f} GB")
    print(f"plain: {3600 / plain_seconds:.1f} trials an hour")
    print(f"{plain_seconds / trial_seconds:.2f} times as fast, startup included")


if __name__ == "__main__":
    main()
