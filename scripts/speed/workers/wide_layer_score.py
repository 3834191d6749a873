"""A score of 800,000 features on 1,000 synthetic units. The argument is IMAGE_COUNT."""

import sys

import numpy as np
import torch

import striate


def main(image_count: int) -> None:
    """Score the layer, and print the result."""
    generator = np.random.default_rng(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 80, 3, padding=1), torch.nn.ReLU(inplace=True))  # 80 × 100 × 100
    images = generator.integers(0, 256, (image_count, 10, 10, 3), dtype=np.uint8)
    responses = images.reshape(image_count, -1) @ generator.normal(size=(300, 1000))
    responses += 1000 * generator.normal(size=responses.shape)
    model = striate.Model(network, striate.Preprocessing(100), 8)
    print(
        striate.score(
            model, layer="1", responses=responses, images=images, region="V4", degrees=8, axes="stimuli,units"
        )
    )


if __name__ == "__main__":
    main(int(sys.argv[1]))
