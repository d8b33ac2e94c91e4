"""The extension points for models and losses: their specifications and registries.

A specification imports torch only inside its ``build_*`` methods, so that commands can read its
declarations without torch.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from tune_tae.core.errors import UserError
from tune_tae.core.hyperparameter import Hyperparameter
from tune_tae.core.metrics import METRICS, MetricSpec, register_metric
from tune_tae.core.registry import Registry

if TYPE_CHECKING:
    from torch import nn

    from tune_tae.core.trial_config import TrialConfig

# In float32: weights, gradients, two Adam moments, the best weights and a checkpoint's copies.
_BYTES_PER_PARAMETER = 4 * 8


class ModelSpec(ABC):
    """A model that a search can train; register a subclass with `register_model`.

    Attributes
    ----------
    name : str
        The value of the hyperparameter ``model``, which is all that stored files hold.
    hyperparameters : mapping of str to Hyperparameter
        Hyperparameters beyond those that all models share.
    defaults : mapping
        This model's defaults for the shared hyperparameters.
    default_epochs : int
        The default of ``--epochs``.
    default_space : str
        The built-in search space that a command to retrain the model starts from.
    metric_names : tuple of str
        The objective's loss terms, other than ``total_loss``, and its diagnostics. As an
        ``--objective``, a name that ends in ``_loss`` or ``_error`` is minimized.
    loss_label : str
        The trial table's ``loss`` for a model that takes no topological loss.
    requires_features : bool
        Whether the inputs are the uncentered features, and never principal components.
    requires_unit_range : bool
        Whether each feature is scaled to [0, 1].
    is_generative : bool
        Whether the ``sample`` command applies.
    uses_topological_loss : bool
        Whether the hyperparameter ``loss`` applies.
    supports_fixed_coordinates : bool
        Whether ``supervised_dims`` applies: the encoder then computes `TrialConfig.learned_dim`
        coordinates, and the decoder takes ``latent_dim``.
    supports_stacking : bool
        Whether the specification implements `build_stacked_step`.
    stored_tensor_names : mapping of str to str
        The stored name of each tensor or submodule whose attribute has another name.
    """

    name: ClassVar[str]
    hyperparameters: ClassVar[Mapping[str, Hyperparameter]] = {}
    defaults: ClassVar[Mapping[str, Any]] = {}
    default_epochs: ClassVar[int] = 100
    default_space: ClassVar[str] = "coast"
    metric_names: ClassVar[tuple[str, ...]] = ()
    loss_label: ClassVar[str] = ""
    requires_features: ClassVar[bool] = False
    requires_unit_range: ClassVar[bool] = False
    is_generative: ClassVar[bool] = False
    uses_topological_loss: ClassVar[bool] = False
    supports_fixed_coordinates: ClassVar[bool] = False
    supports_stacking: ClassVar[bool] = False
    stored_tensor_names: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def build_network(self, config: "TrialConfig", input_count: int) -> "nn.Module":
        """Return a module with the methods ``encode(inputs)`` and ``decode(latent)``.

        Parameters
        ----------
        config : TrialConfig
            The trial's hyperparameters.
        input_count : int
            Columns of the inputs: principal components or features.
        """

    @abstractmethod
    def build_objective(self, config: "TrialConfig", training_set: Any) -> "nn.Module":
        """Return the `Objective` that training minimizes, for a fold's `TrainingSet`."""

    def initialize_network(self, network: Any, training_set: Any) -> None:  # noqa: B027
        """Set the tensors of a new network that depend on a fold's `TrainingSet`."""

    def build_stacked_step(self, network: Any, objective: Any, *arguments: Any) -> Any:
        """Return a function that trains a stack of members on a `Batch`; see `TopologicalStep`.

        It must not read a tensor on the host, since a GPU replays it as a CUDA graph.
        """
        raise NotImplementedError

    def count_parameters(self, config: "TrialConfig", input_count: int) -> int:
        """Return the approximate number of weights; the default is a linear autoencoder's."""
        return 2 * input_count * config.latent_dim

    def estimate_memory(self, config: "TrialConfig", input_count: int) -> int:
        """Return the bytes that training one network takes, without its inputs."""
        return _BYTES_PER_PARAMETER * self.count_parameters(config, input_count)

    def describe_method(self, config: "TrialConfig") -> str:
        """Return a noun phrase for the report's methods paragraph."""
        return f"the plug-in model {self.name} with {config.latent_dim} latent dimensions"


class LossSpec(ABC):
    """A topological loss; register a subclass with `register_loss`.

    Attributes
    ----------
    name : str
        The value of the hyperparameter ``loss``, which is all that stored files hold.
    weighting : {"fixed", "learned", None}
        How the term joins the reconstruction loss: times ``topo_weight``, times ``multiplier``
        under learned weights, or not at all.
    hyperparameters : mapping of str to Hyperparameter
        The loss's own hyperparameters.
    metric_names : tuple of str
        The keys of the loss's ``get_diagnostics()``, if it has that method.
    supports_stacking : bool
        Whether the loss is a `DistanceLoss`, which derives its own gradients for a stack.
    """

    name: ClassVar[str]
    weighting: ClassVar[Literal["fixed", "learned"] | None] = "fixed"
    hyperparameters: ClassVar[Mapping[str, Hyperparameter]] = {}
    metric_names: ClassVar[tuple[str, ...]] = ()
    supports_stacking: ClassVar[bool] = False

    @abstractmethod
    def build_loss(self, config: "TrialConfig") -> Any:
        """Return a function or module ``loss(input_distances, latent_distances) -> scalar``.

        Both arguments have the shape (batch_size, batch_size). A module's parameters are trained
        without weight decay.
        """

    def describe_method(self, config: "TrialConfig") -> str:
        """Return a noun phrase for the report's methods paragraph."""
        return f"the plug-in loss {self.name} on {config.metric} distances"


MODELS: Registry[ModelSpec] = Registry("model")
LOSSES: Registry[LossSpec] = Registry("loss")
SpecType = TypeVar("SpecType", bound=type)


def register_model(spec_type: SpecType) -> SpecType:
    """Make a `ModelSpec` subclass available as ``model=NAME``; use it as a class decorator."""
    _register_spec(MODELS, spec_type())
    return spec_type


def register_loss(spec_type: SpecType) -> SpecType:
    """Make a `LossSpec` subclass available as ``loss=NAME``; use it as a class decorator."""
    _register_spec(LOSSES, spec_type())
    return spec_type


def _register_spec(registry: Registry[Any], spec: ModelSpec | LossSpec) -> None:
    for name in (getattr(spec, "name", ""), *spec.hyperparameters):
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise UserError(
                f"the name and hyperparameters of {type(spec).__name__} must be lower-case "
                f"identifiers such as 'my_loss', got {name!r}"
            )
    # A stored run must mean the same by a built-in name in every process.
    if type(registry.get(spec.name)).__module__.startswith("tune_tae."):
        raise UserError(
            f"name={spec.name!r} is reserved for a built-in; set a different name on "
            f"{type(spec).__name__}"
        )
    registry.register_entry(spec.name, spec)
    for name in spec.metric_names:
        if name not in METRICS:
            register_metric(MetricSpec(name, not name.endswith(("_loss", "_error"))))
