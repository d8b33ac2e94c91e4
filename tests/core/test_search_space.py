import pytest

from tune_tae import UserError
from tune_tae.core.space_file import get_built_in_spaces
from tune_tae.core.space_parsing import create_search_space, load_space
from tune_tae.core.trial_config import TrialConfig

TOML_SPACE = """# Größe
latent_dim = [8, 4]
Metric = "Pearson"
learning-rate = {low=1e-4, high=0.1, log=true}
"""
EQUIVALENT_FILES = {
    "utf8.toml": TOML_SPACE.encode(),
    "utf16.toml": TOML_SPACE.encode("utf-16"),
    "windows.TOML": TOML_SPACE.encode("cp1252"),
    "pasted.toml": TOML_SPACE.replace("\n", "\r").replace(" ", "\xa0").encode(),
    "crlf.yaml": b"latent_dim: [8, 4]\r\nmetric: pearson\r\n"
    b"learning_rate: {Low: 1e-4, High: 0.1, log: yes}",
    "bom.json": '\ufeff{"latent_dim": [8, 4], "metric": ["pearson"], '
    '"learning_rate": {"low": 1e-4, "high": 0.1, "log": true}}'.encode(),
}
NESTED_ALIASES = "a0: &a0 [1, 1]\n" + "".join(
    f"a{depth + 1}: &a{depth + 1} [{f'*a{depth}, ' * 9}]\n" for depth in range(12)
)


def test_study_has_its_27_published_configurations():
    grid = load_space("study").expand_grid()
    assert [config.loss for config in grid] == ["mse"] * 9 + ["coast"] * 18
    shared = {(c.learning_rate, c.schedule_epochs, c.batch_size, c.widths) for c in grid}
    assert shared == {(1e-4, 0, 64, "1024-256")}
    assert (grid[11].metric, grid[11].latent_dim, grid[11].multiplier) == ("cosine", 16, 45708.8)


def test_only_study_and_mse_are_grids():
    grids = {name for name in get_built_in_spaces() if not load_space(name).is_sampled}
    assert grids == {"mse", "study"}


def test_overriding_every_range_leaves_a_grid():
    document = {"multiplier": {"low": 1, "high": 9}, "learning_rate": {"low": 0.1, "high": 1}}
    space = create_search_space(document, ["loss=none", "learning-rate=1e-3", "latent_dim=4,8"])
    assert [config.latent_dim for config in space.expand_grid()] == [4, 8]
    assert not space.is_sampled


def test_override_does_not_hide_a_hyperparameter_without_effect():
    document = {"loss": "mse", "multiplier": {"low": 1, "high": 9}}
    with pytest.raises(UserError, match="multiplier has no effect"):
        create_search_space(document, ["batch_size=32"])
    assert create_search_space(document, ["loss=coast"]).is_sampled


def test_build_config_chooses_only_active_hyperparameters():
    document = {"epsilon": [0.1, 0.2], "loss": ["coast", "mse"], "topo_weight": [1, 2], "widths": 8}
    space, names = create_search_space(document, samples_choices=True), []
    config = space.build_config(lambda name, axis: names.append(name) or axis[-1])
    assert names == ["loss", "topo_weight"]
    assert config == TrialConfig.parse_values({"loss": "mse", "topo_weight": 2, "widths": "8"})


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("loss=none", set()),
        ("loss=none,mse", {"topology_loss"}),
        ("model=vae", {"kl_loss", "beta", "active_dims"}),
    ],
)
def test_metric_names_follow_the_model_and_loss(override, expected):
    names = create_search_space({}, [override]).get_metric_names()
    assert set(names) == {"total_loss", "training_loss", "reconstruction_loss"} | expected


def test_supervised_dims_leave_a_learned_dimension():
    space = create_search_space({"latent_dim": [4, 16]}).add_supervised_dims([4, 0, 8])
    assert space.blocks[0]["supervised_dims"] == [3, 0]


def test_memory_estimate_is_that_of_the_largest_network():
    space = create_search_space({"widths": ["10", "100-50"], "latent_dim": [2, 8]})
    assert space.estimate_memory(1000) == 32 * 2 * (1000 * 100 + 100 * 50 + 50 * 8)


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_formats_and_encodings_give_the_same_space(tmp_path, name):
    (tmp_path / name).write_bytes(EQUIVALENT_FILES[name])
    learning_rate = {"low": 1e-4, "high": 0.1, "log": True}
    expected = {"latent_dim": [8, 4], "metric": ["pearson"], "learning_rate": learning_rate}
    assert load_space(str(tmp_path / name)).blocks == [expected]


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("toml", "latent_dims = 4", "unknown hyperparameter 'latent_dims'; expected one of model"),
        ("toml", "latent_dim = {low = 2, high = 8}", "must be a list of choices"),
        ("toml", "latent_dim = true", "latent_dim must be an integer >= 1 and <= 4,096, got True"),
        ("toml", "learning_rate = nan", "learning_rate must be a number > 0, got nan"),
        ("toml", "multiplier = {low = 0, high = 8, log = true}", "low > 0 with log"),
        ("toml", "multiplier = {min = 1, max = 8}", "must have the keys low, high"),
        ("toml", 'model = ["tae", "vae"]', "one model"),
        ("toml", "kappa = 1", "no effect"),
        ("toml", "latent_dim = []", "empty list"),
        ("toml", "latent_dim = [4, 8]\nsupervised_dims = 4", "less than latent_dim=4, got 4"),
        ("toml", "widths = [[64, 32]]", "widths must be"),
        ("toml", 'widths = "100000-100000"', "16,384 units in total"),
        ("toml", "latent_dim: 4", "cannot be parsed"),
        ("toml", "", "specifies no hyperparameter"),
        ("toml", "latent_dim = 4\nLatent-Dim = 8", "specifies latent_dim twice"),
        ("yaml", "latent_dim: 4\nlatent_dim: 8", "occurs 2 times"),
        ("json", '{"latent_dim": 4, "latent_dim": 8}', "occurs 2 times"),
        ("yaml", NESTED_ALIASES, "alias expansion exceeds the limit"),
        ("yaml", "a: &a [*a]", "alias expansion exceeds the limit"),
        ("yaml", "a: " + "[" * 600 + "]" * 600, "exceeds the recursion limit"),
        ("toml", "a = " + "[" * 2000 + "]" * 2000, "exceeds the recursion limit"),
        ("toml", "a." * 20_000 + "a = 1", "a line exceeds the limit"),
        ("json", "[" * 100_000, "exceeds the recursion limit"),
        ("json", " " * 300_000, "expected at most 250,000"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_space_file_raises_user_error(tmp_path, suffix, text, message):
    (path := tmp_path / f"space.{suffix}").write_text(text)
    with pytest.raises(UserError, match=message):
        load_space(str(path))
