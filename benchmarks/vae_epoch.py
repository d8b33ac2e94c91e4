"""An epoch of the VAE on 1,230 × 100,000 simulated betas, beside the model in plain PyTorch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import harness
from benchmarks.simulated_files import simulate_betas
from tune_tae.core.trial_config import TrialConfig
from tune_tae.preprocessing.training_set import fit_projection
from tune_tae.training.trainer import Trainer

SAMPLE_COUNT, CPG_COUNT, LATENT_DIM, BATCH_SIZE = 1230, 100_000, 100, 50


class PlainVae(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mean, self.log_variance = (
            nn.Sequential(nn.Linear(CPG_COUNT, LATENT_DIM), nn.BatchNorm1d(LATENT_DIM), nn.ReLU())
            for _ in "12"
        )
        self.decoder = nn.Sequential(nn.Linear(LATENT_DIM, CPG_COUNT), nn.Sigmoid())

    def forward(self, batch: Tensor) -> Tensor:
        mean, log_variance = self.mean(batch), self.log_variance(batch)
        decoded = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        kl_divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(dim=1).mean() / 2
        return CPG_COUNT * functional.binary_cross_entropy(decoded, batch) + kl_divergence


def main() -> None:
    betas, _ = simulate_betas(SAMPLE_COUNT, CPG_COUNT)
    plain, inputs = PlainVae(), torch.from_numpy(betas)
    optimizer = torch.optim.Adam(plain.parameters(), lr=5e-4)

    def train_plain_epoch() -> None:
        for index in torch.randperm(SAMPLE_COUNT).split(BATCH_SIZE):
            optimizer.zero_grad()
            plain(inputs[index]).backward()
            optimizer.step()

    training_set = fit_projection(
        betas, components=0, largest_latent_dim=LATENT_DIM, non_negative=True, skip_projection=True
    ).training
    trainer = Trainer(TrialConfig.parse_values({"model": "vae"}), [training_set], seeds=[0])
    jobs = {
        "plain": train_plain_epoch,
        "tune-tae": lambda: trainer.train_until_epoch(trainer.epoch + 1),
    }
    seconds = harness.measure_best_seconds(jobs, 3)
    print(f"plain {seconds['plain']:.2f} s, tune-tae {seconds['tune-tae']:.2f} s an epoch")
    print(f"{seconds['plain'] / seconds['tune-tae']:.2f} times as fast")


if __name__ == "__main__":
    main()
