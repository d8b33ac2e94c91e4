"""Find a small latent space that keeps the biology of a samples × features matrix."""

import lazy_loader

# Importing these modules registers the built-in models and losses.
from tune_tae.losses import specs as _loss_specs  # noqa: F401
from tune_tae.models import specs as _model_specs  # noqa: F401

# The public names are listed in __init__.pyi. Each is imported on first use, so that no command
# loads torch unless it needs it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
