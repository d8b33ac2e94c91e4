"""One configuration as a scikit-learn transformer, with the preprocessing of a search."""

import numbers
import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tune_tae.core.config import PreprocessingConfig
from tune_tae.core.dataset import Dataset
from tune_tae.core.errors import UserError
from tune_tae.core.options import SearchOptions
from tune_tae.core.specs import MODELS
from tune_tae.core.supervision import SUPERVISED_CAVEAT, get_default_supervised_dims
from tune_tae.core.trial_config import TrialConfig
from tune_tae.evaluation.targets import Target
from tune_tae.evaluation.targets.arrays import create_array_targets
from tune_tae.training.fitting import calibrate_model, encode_training_samples, fit_model
from tune_tae.training.training_data import TrainingData, TrainingSpec

_ARRAY_CHECKS: dict[str, Any] = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}
_OPTION_NAMES = ("epochs", "values", "top_features", "components", "device")
_SCALE_CHECK_SAMPLES = _MIN_SCALE_CHECK_FEATURES = 50
_VAE_DEFAULTS = TrialConfig.parse_values({"model": "vae"})


def _stringify_feature_names(X: Any) -> Any:
    """scikit-learn ignores names that are numbers, as Entrez ids are."""
    if isinstance(X, pd.DataFrame) and not X.columns.equals(pd.RangeIndex(X.shape[1])):
        X = X.copy(deep=False)  # set_axis would copy the values.
        X.columns = X.columns.map(str)
    return X


def _encode_groups(groups: Any, sample_count: int) -> np.ndarray:
    if groups is None:
        return np.arange(sample_count)
    if np.shape(groups) != (sample_count,):
        raise UserError(f"groups must have shape ({sample_count},), got {np.shape(groups)}")
    codes = pd.factorize(pd.Series(groups))[0]
    return np.where(codes < 0, sample_count + np.arange(sample_count), codes)


class _Autoencoder(TransformerMixin, BaseEstimator):
    _model_name: ClassVar[str]
    random_state: Any

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit the preprocessing and train the network.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Raw values; NaN is missing.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            Used only by a supervised estimator: columns of classes or numbers, with NaN or None
            where missing, or a structured array of a boolean event and a time.
        groups : array-like of shape (n_samples,), optional
            Subject of each sample. By default, each sample is a subject.
        """
        raw = validate_data(
            self, _stringify_feature_names(X), ensure_min_samples=2, **_ARRAY_CHECKS
        )
        parameters = self.get_params()
        seed = parameters.pop("random_state")
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        options = SearchOptions.parse_values(
            {n: parameters.pop(n) for n in _OPTION_NAMES if n in parameters}
        )
        is_supervised = parameters.pop("supervised", False)
        config = TrialConfig.parse_values(parameters | {"model": self._model_name})
        groups = _encode_groups(groups, len(raw))
        obs, targets, notes = pd.DataFrame(index=range(len(raw))), list[Target](), list[str]()
        if is_supervised or config.supervised_dims:
            obs, targets = create_array_targets(y, groups, notes)
            default_dims = get_default_supervised_dims(config.latent_dim, len(targets))
            dimensions = {"supervised_dims": config.supervised_dims or default_dims}
            config = TrialConfig.parse_values(config.get_active_parameters() | dimensions)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(raw.shape[1])])
        index = np.arange(len(raw))
        sample_ids = X.index if isinstance(X, pd.DataFrame) else index
        training_spec = TrainingSpec(
            dataset=Dataset(raw, pd.Index(names), obs.set_axis(sample_ids.astype(str))),
            groups=groups,
            targets=targets,
            config=PreprocessingConfig.from_options(options),
            model_spec=config.model_spec,
            max_latent_dim=config.latent_dim,
        )
        data = TrainingData(training_spec, index)
        self.notes_ = notes + data.notes
        model, self.loss_ = fit_model(
            data,
            config,
            epochs=options.epochs or config.model_spec.default_epochs,
            seed=int(seed),
            device=options.device,
        )
        model.caveats += [SUPERVISED_CAVEAT] * bool(targets)
        self.model_ = calibrate_model(model, data)
        self.embedding_ = encode_training_samples(self.model_, data)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> Any:
        """Fit as `fit` does, and return the training samples' coordinates.

        Supervised coordinates come from fits that exclude the sample's subject, so they differ from
        ``fit(X, y).transform(X)``, as those of scikit-learn's ``TargetEncoder`` do. A model that is
        trained on them sees what it will see on new samples.
        """
        if not self.fit(X, y, groups).model_.targets:
            return self.transform(X)
        return self._format_latent(self.embedding_.copy(), X)

    def transform(self, X: Any) -> Any:
        """Embed raw values (n_samples, n_features); a DataFrame gives a DataFrame."""
        check_is_fitted(self)
        raw = validate_data(self, _stringify_feature_names(X), reset=False, **_ARRAY_CHECKS)
        preprocessor = self.model_.preprocessor
        subsample = raw[:: len(raw) // _SCALE_CHECK_SAMPLES + 1]
        if (
            raw.shape[1] >= _MIN_SCALE_CHECK_FEATURES
            and preprocessor.detect_scale_mismatch(subsample).mean() > 0.5
        ):
            warnings.warn("the scale of X differs from that of the training data", stacklevel=3)
        features = self.model_.impute_features(preprocessor.transform(raw, impute=False))
        return self._format_latent(self.model_.encode(features), X)

    def _format_latent(self, latent: np.ndarray, X: Any) -> Any:
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(latent, index=X.index, columns=self.model_.dimension_names)
        return latent

    def inverse_transform(self, X: Any) -> Any:
        """Decode (n_samples, latent_dim) to the input's scale; counts are returned per million."""
        check_is_fitted(self)
        decoded = self.model_.inverse_transform(check_array(X, dtype=np.float32))
        return decoded.set_axis(X.index) if isinstance(X, pd.DataFrame) else decoded.to_numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the latent dimensions: z1, z2 and so on."""
        check_is_fitted(self)
        return np.array(self.model_.dimension_names, dtype=object)

    def save(self, directory: str | Path) -> None:
        """Save the fit as a model for `load_model` and the embed command."""
        check_is_fitted(self)
        self.model_.save(directory)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class TopologicalAutoencoder(_Autoencoder):
    """A topological autoencoder as a scikit-learn transformer.

    The parameters are a search's hyperparameters and options of the same names. Their defaults are
    the values that most often outperform PCA, and not the COAST study's. With ``supervised=True``
    or a positive `supervised_dims`, the last latent dimensions are fitted to `y`; their default
    number is one per target, up to a fifth of `latent_dim`.

    Attributes
    ----------
    model_ : LatentModel
    embedding_ : ndarray of shape (n_samples, latent_dim)
        The training samples, with leave-subject-out values in the supervised dimensions.
    loss_ : float
        The mean training loss of the last epoch.
    notes_ : list of str
        The preprocessing decisions.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(20, size=(40, 200))
    >>> TopologicalAutoencoder(latent_dim=4, epochs=2).fit_transform(counts).shape
    (40, 4)
    """

    _model_name = "tae"

    def __init__(
        self,
        latent_dim: int = 16,
        *,
        supervised: bool = False,
        supervised_dims: int = 0,
        loss: str = "coast",
        metric: str = "euclidean",
        widths: str = "512",
        pca_skip: bool = True,
        multiplier: float = 30.0,
        topo_weight: float = 1.0,
        epsilon: float = 0.05,
        over_relaxation: bool = False,
        learning_rate: float = 3e-4,
        schedule_epochs: int = 0,
        weight_decay: float = 1e-5,
        batch_size: int = 64,
        epochs: int = 100,
        components: int | None = None,
        values: str = "auto",
        top_features: int | None = None,
        device: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.latent_dim = latent_dim
        self.supervised = supervised
        self.supervised_dims = supervised_dims
        self.loss = loss
        self.metric = metric
        self.widths = widths
        self.pca_skip = pca_skip
        self.multiplier = multiplier
        self.topo_weight = topo_weight
        self.epsilon = epsilon
        self.over_relaxation = over_relaxation
        self.schedule_epochs = schedule_epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.epochs = epochs
        self.components = components
        self.values = values
        self.top_features = top_features
        self.device = device
        self.random_state = random_state


class VariationalAutoencoder(_Autoencoder):
    """Tybalt's VAE, with its published defaults. The latent is the posterior mean."""

    _model_name = "vae"

    def __init__(
        self,
        latent_dim: int = _VAE_DEFAULTS.latent_dim,
        *,
        kappa: float = _VAE_DEFAULTS.kappa,
        learning_rate: float = _VAE_DEFAULTS.learning_rate,
        weight_decay: float = _VAE_DEFAULTS.weight_decay,
        batch_size: int = _VAE_DEFAULTS.batch_size,
        epochs: int = MODELS["vae"].default_epochs,
        values: str = "auto",
        top_features: int | None = None,
        device: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.latent_dim = latent_dim
        self.kappa = kappa
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.epochs = epochs
        self.values = values
        self.top_features = top_features
        self.device = device
        self.random_state = random_state

    def sample(self, count: int, *, seed: int = 0) -> pd.DataFrame:
        """Generate `count` simulated samples, of shape (count, n_features)."""
        check_is_fitted(self)
        return self.model_.sample(count, seed=seed)
