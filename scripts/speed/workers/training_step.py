"""Training steps on random images. The arguments are RECIPE, BATCH_SIZE and STEP_COUNT."""

import json
import sys
import time

import torch

from striate.model_zoo.architectures import ARCHITECTURES
from striate.model_zoo.training.recipe import load_recipe
from striate.model_zoo.utils.allocator import keep_freed_memory


def main(recipe_name: str, batch_size: int, step_count: int) -> None:
    """Print the seconds of the fastest step and the number of parameters, as a JSON list."""
    recipe = load_recipe(recipe_name)
    keep_freed_memory(training=True)
    network = ARCHITECTURES[recipe.architecture](**recipe.model)
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(network.parameters(), 1e-4, momentum=0.9, fused=True)
    images = torch.randn(batch_size, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    durations = []
    for _ in range(step_count):
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images), torch.arange(batch_size)).backward()
        optimizer.step()
        durations.append(time.perf_counter() - start)
    print(json.dumps([min(durations), sum(parameter.numel() for parameter in network.parameters())]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
