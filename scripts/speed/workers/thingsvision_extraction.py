"""Extraction of a ResNet-50 layer with thingsvision. The arguments are DIRECTORY and LAYER."""

import sys
import time

import numpy as np
import torch
import torchvision
from torchvision import transforms


def main(directory: str, layer: str) -> None:
    """Save the activations as `reference.npy`, and print the seconds."""
    from thingsvision import get_extractor_from_model
    from thingsvision.utils.data import DataLoader, ImageDataset

    network = torchvision.models.resnet50().eval()
    network.load_state_dict(torch.load(f"{directory}/weights.pt"))
    normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    preprocess = transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor(), normalize])
    start = time.perf_counter()
    extractor = get_extractor_from_model(network, "cpu", backend="pt")
    images = ImageDataset(f"{directory}/images", directory, "pt", transforms=preprocess)
    activations = extractor.extract_features(DataLoader(images, 32, "pt"), module_name=layer, flatten_acts=False)
    print("\n", time.perf_counter() - start)
    np.save(f"{directory}/reference.npy", activations)


if __name__ == "__main__":
    main(*sys.argv[1:])
