import pytest

from tests.support import create_small_cohort, write_cohort


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    matrix, sheet = create_small_cohort(60, 40)
    sheet["age"] = range(20, 80)
    sheet["rare"] = ["odd"] * 2 + ["usual"] * 58
    sheet["twin"] = sheet["kind"] + "-lab"
    sheet["part"] = ["train"] * 54 + ["test"] * 6
    write_cohort(directory, matrix, sheet)
    sheet.rename(index=lambda name: f"other{name[::-1]}").to_csv(directory / "unmatched.csv")
    with_text = matrix.astype(object)
    with_text.iloc[3, 5] = "failed"
    with_text.T.to_csv(directory / "with_text.csv")
    (directory / "genes.txt").write_text("TP53\n")
    return directory


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--space coast_cosin", "must be one of coast, coast_cosine"),
        ("--set latent_dims=4", "'latent_dims'; expected one of"),
        ("--set metric=cosin", "euclidean, cosine, pearson, got 'cosin'"),
        ("--set latent_dim", "KEY=VALUE"),
        ("--set kappa=1", "has no effect"),
        ("--set latent_dim=64", "pass --set latent_dim="),
        ("--objective acc", "choose from score"),
        ("--objective auc", "--label"),
        ("--label kind --objective r2", "choose from balanced_accuracy"),
        (
            "--space mse --set loss=none --objective topology_loss",
            "not reported by this search space",
        ),
        ("--label kind --protocol study --folds 5", "omit --folds"),
        ("--trials 0", "--trials must be >= 1, got"),
        ("--trials 1000000", "--trials must be <= 100,000, got"),
        ("--epochs 0", "--epochs must be >= 1, got"),
        ("--test-fraction 20", "test"),
        ("--name ../up", "directory name without path separators"),
        ("--data absent.tsv", "absent.tsv does not exist"),
        ("--data with_text.csv", "'failed'"),
        ("--samples unmatched.csv", "unmatched.csv"),
        ("--label tisue", "no column 'tisue'; expected one of"),
        ("--label age", "age is continuous"),
        ("--label rare", "'odd' have too few subjects"),
        ("--label kind --batch twin", "completely confounded"),
        ("--label kind --positive left", "got 'left'"),
        ("--split part", "one patient to different partitions"),
        ("--split lab", "--split lab=lab0"),
        ("--split lab=lab9", "expected one of 'lab0'"),
        ("--values betas", "--values betas requires values from 0 to 1"),
        ("--exclude-genes genes.txt", "matches none of the matrix's features"),
        ("--resume --name nothing", "not a run directory"),
    ],
)
def test_invalid_input_exits_without_creating_run_directory(
    cli, input_directory, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(input_directory)
    monkeypatch.setattr("ray.init", None)
    defaults = {"--data": "matrix.tsv", "--samples": "samples.tsv", "--results": tmp_path}
    other_arguments = [
        word for pair in defaults.items() if pair[0] not in arguments.split() for word in pair
    ]
    status, _, error = cli("search", *arguments.split(), *other_arguments)
    assert status != 0
    assert message in error
    assert error.startswith("error: ")
    assert error.count("\n") == 1
    assert not any(tmp_path.iterdir())
