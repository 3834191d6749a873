"""Fit and save a spatial readout of COUNT units to COUNT images. The arguments are COUNT and the output path."""

import sys

import numpy as np
import torch

import striate


def fit_large_encoder(count: int, output: str) -> None:
    """Fit noise with a one-layer network, whose cost is negligible beside that of the responses."""
    generator = np.random.default_rng(0)
    images = generator.integers(0, 256, (count, 32, 32, 3), dtype=np.uint8)
    responses = generator.standard_normal((count, count), dtype=np.float32)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 4, 4), torch.nn.ReLU())
    model = striate.Model(network, striate.Preprocessing(32), 8)
    benchmark = striate.recordings(responses, images, region="V4", degrees=8, axes="stimuli,units")
    striate.fit_encoding_model(model, benchmark, "1", folds=2, output=output)


if __name__ == "__main__":
    fit_large_encoder(int(sys.argv[1]), sys.argv[2])
