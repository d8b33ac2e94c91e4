"""The hyperparameters of one trial, and which of them apply to its model and loss."""

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Literal, get_args

from tune_tae.core.errors import UserError
from tune_tae.core.hyperparameter import Hyperparameter
from tune_tae.core.specs import LOSSES, MODELS, LossSpec, ModelSpec

Metric = Literal["euclidean", "cosine", "pearson"]

_LEADING_HYPERPARAMETERS = {
    "model": Hyperparameter("tae", choices=MODELS),
    "loss": Hyperparameter("coast", choices=LOSSES),
    "metric": Hyperparameter("cosine", choices=get_args(Metric)),
    "latent_dim": Hyperparameter(16, minimum=1, maximum=4096),
    "supervised_dims": Hyperparameter(0, minimum=0, maximum=4095),
}
_LOSS_WEIGHTS = {
    "learned": {"multiplier": Hyperparameter(30.0, minimum=0)},
    "fixed": {"topo_weight": Hyperparameter(1.0, minimum=0)},
}
_OPTIMIZER_HYPERPARAMETERS = {
    "learning_rate": Hyperparameter(1e-4, is_positive=True),
    "schedule_epochs": Hyperparameter(0, minimum=0, maximum=100_000),
    "weight_decay": Hyperparameter(1e-5, minimum=0),
    "batch_size": Hyperparameter(64, minimum=3, maximum=4096),
}


class TrialConfig(SimpleNamespace):
    """The hyperparameters of one trial, as attributes; create it with `parse_values`.

    The defaults are the COAST study's unless the model's specification has others. A model's or
    loss's own hyperparameters are attributes only where they apply.
    """

    model: str
    metric: Metric
    latent_dim: int
    learning_rate: float
    schedule_epochs: int
    weight_decay: float
    batch_size: int

    @classmethod
    def parse_values(cls, values: Mapping[str, Any]) -> "TrialConfig":
        """Validate and convert `values`, add defaults, and drop what does not apply.

        Raises
        ------
        UserError
            If a name is unknown or a value is invalid.

        Examples
        --------
        >>> TrialConfig.parse_values({"model": "VAE", "latent_dim": "8"}).batch_size
        50
        """
        active = get_active_hyperparameters(values.get("model", "tae"), values.get("loss", "coast"))
        given = {
            name: (active.get(name) or get_hyperparameter(name)).parse_value(name, value)
            for name, value in values.items()
        }
        config = cls(**{name: given.get(name, each.default) for name, each in active.items()})
        if config.learned_dim < 1:
            raise UserError(
                f"supervised_dims must be less than latent_dim={config.latent_dim}, "
                f"got {config.supervised_dims}"
            )
        return config

    @property
    def model_spec(self) -> ModelSpec:
        """The specification of the model."""
        return MODELS[self.model]

    @property
    def loss_spec(self) -> LossSpec | None:
        """The specification of the topological loss, if the model takes one."""
        return LOSSES[self.loss] if self.uses_hyperparameter("loss") else None

    @property
    def supervised_dims(self) -> int:
        """The number of fixed latent coordinates; 0 for a model that takes none."""
        return vars(self).get("supervised_dims", 0)

    @property
    def learned_dim(self) -> int:
        """The number of latent coordinates that the encoder computes."""
        return self.latent_dim - self.supervised_dims

    @property
    def supports_stacking(self) -> bool:
        """Whether both the model and the loss can train several members as one stack."""
        return all(spec.supports_stacking for spec in (self.model_spec, self.loss_spec) if spec)

    def uses_hyperparameter(self, name: str) -> bool:
        """Return whether the hyperparameter `name` has an effect on this model and loss."""
        return name in vars(self)

    def get_active_parameters(self) -> dict[str, Any]:
        """Return the hyperparameters that have an effect, in sampling order."""
        return dict(vars(self))

    def get_metric_names(self) -> list[str]:
        """Return the names of the loss terms and diagnostics that this trial reports."""
        names = ["total_loss", "training_loss", *self.model_spec.metric_names]
        if self.loss_spec and self.loss_spec.weighting:
            names += ["topology_loss", *self.loss_spec.metric_names]
            if self.loss_spec.weighting == "learned":
                names += ["reconstruction_weight", "topology_weight"]
        return names

    def describe_method(self) -> str:
        """Return a noun phrase about the model and its optimizer, for the methods paragraph."""
        schedule = f" at the peak of a trapezoidal schedule of {self.schedule_epochs:,} epochs"
        return (
            f"{self.model_spec.describe_method(self)}, trained with Adam (learning rate "
            f"{self.learning_rate:.3g}{schedule if self.schedule_epochs else ''}, "
            f"weight decay {self.weight_decay:g}, batch size {self.batch_size})"
        )


def get_active_hyperparameters(model: Any, loss: Any) -> dict[str, Hyperparameter]:
    """Return the hyperparameters that apply to a model and a loss, in sampling order."""
    model_spec, loss_spec = MODELS.get_entry(_normalize_name(model)), None
    if model_spec.uses_topological_loss:
        loss_spec = LOSSES.get_entry(_normalize_name(loss))
    active = {**_LEADING_HYPERPARAMETERS, **model_spec.hyperparameters}
    if loss_spec:
        active |= {**_LOSS_WEIGHTS.get(loss_spec.weighting or "", {}), **loss_spec.hyperparameters}
    else:
        del active["loss"]
    if not model_spec.supports_fixed_coordinates:
        del active["supervised_dims"]
    active |= _OPTIMIZER_HYPERPARAMETERS
    return active | {
        name: replace(active[name], default=value) for name, value in model_spec.defaults.items()
    }


def get_hyperparameter(name: str) -> Hyperparameter:
    """Return the declaration of `name` by any model or loss, or raise a `UserError`."""
    declared = _get_declared_hyperparameters()
    if name not in declared:
        raise UserError(f"unknown hyperparameter {name!r}; expected one of {', '.join(declared)}")
    return declared[name]


def get_hyperparameter_names() -> list[str]:
    """Return the hyperparameters of all registered models and losses, in sampling order."""
    return list(_get_declared_hyperparameters())


def _get_declared_hyperparameters() -> dict[str, Hyperparameter]:
    declared = dict(_LEADING_HYPERPARAMETERS)
    for model_spec in MODELS.values():
        declared |= model_spec.hyperparameters
        if model_spec.uses_topological_loss:
            for group in (*_LOSS_WEIGHTS.values(), *(s.hyperparameters for s in LOSSES.values())):
                declared |= group
    return declared | _OPTIMIZER_HYPERPARAMETERS


def _normalize_name(name: Any) -> str:
    return str(name).strip().lower()
