"""Small trainers on simulated data."""

import numpy as np

from tune_tae.core.trial_config import TrialConfig
from tune_tae.io.datasets.simulated import simulate_dataset
from tune_tae.preprocessing.training_set import fit_projection
from tune_tae.training.trainer import Trainer

FEATURES = np.log1p(simulate_dataset(80, 120, 0).X)
SMALL_NETWORK = {"latent_dim": 4, "widths": "32-16", "batch_size": 32, "learning_rate": 3e-3}
VARIANTS = [{"loss": loss} for loss in ("coast", "mse", "persistence", "none")] + [{"model": "vae"}]


def project_features(features=FEATURES, **options):
    defaults = {"components": 16, "largest_latent_dim": 8, "non_negative": False}
    return fit_projection(features, **defaults | options)


def create_trainer(training_sets=None, *, seeds=None, device="cpu", **hyperparameters):
    """With `supervised_dims`, the fixed coordinates are a function of each sample's inputs."""
    config = TrialConfig.parse_values(SMALL_NETWORK | hyperparameters)
    if training_sets is None:
        is_scaled = config.model_spec.requires_unit_range
        features = FEATURES / FEATURES.max() if is_scaled else FEATURES
        training_sets = [project_features(features, skip_projection=is_scaled).training]
    fixed = [np.sin(5 * each.rows.inputs[:, : config.supervised_dims]) for each in training_sets]
    seeds = seeds or [0] * len(training_sets)
    return Trainer(config, training_sets, seeds=seeds, device=device, fixed_coordinates=fixed)


def train_and_encode(trainer, epoch, member=0):
    trainer.train_until_epoch(epoch)
    data = trainer.members[member].data
    return trainer.encode(member, data.samples.inputs, data.fixed_coordinates)
