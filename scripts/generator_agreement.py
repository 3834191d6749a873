"""ResNet-18's accuracy under striate's corruptions and under those of `imagecorruptions`.

Run it as `python -m scripts.generator_agreement`. It rewrites the table in docs/validation.md.
"""

import itertools

import numpy as np
import torch
from scipy import stats

from scripts.markdown_blocks import replace_block
from scripts.speed.harness import RESNET18
from scripts.speed.robustness import load_clean_sample
from striate.benchmarks.presentation.tables import format_markdown_table
from striate.benchmarks.robustness.classifier import PixelClassifier
from striate.benchmarks.robustness.corruptions.batch import ImageBatch
from striate.benchmarks.robustness.corruptions.constants import CORRUPTIONS, SEVERITIES
from striate.benchmarks.robustness.corruptions.transforms import apply_release_compression, corrupt_batch
from striate.benchmarks.robustness.datasets import DATASETS
from striate.model_zoo.utils.progress import track_progress
from striate.scoring.model_handle import ModelHandle
from tests.support.environment import REPOSITORY

IMAGE_COUNT = 200
BATCH_SIZE = 20
SIZE_PX = 224
SEEDED_CORRUPTIONS = ("impulse_noise", "glass_blur")  # the package's other corruptions use NumPy's global generator


def measure_accuracies() -> dict[str, np.ndarray]:
    """Return each corruption's (2, images) accuracy, averaged over severities: striate's, and then the package's."""
    import imagecorruptions

    images, labels = load_clean_sample(IMAGE_COUNT)
    classifier = PixelClassifier(ModelHandle(RESNET18).load_runner(), None, DATASETS["ImageNet"], labels, None)
    batches = [ImageBatch(pixels, torch.device("cpu")) for pixels in torch.from_numpy(images).split(BATCH_SIZE)]
    np.random.seed(0)
    seeds = itertools.count()

    def corrupt_with_package(image: np.ndarray, name: str, severity: int) -> np.ndarray:
        options = {"seed": next(seeds)} if name in SEEDED_CORRUPTIONS else {}
        return imagecorruptions.corrupt(image, severity, name, **options)

    def check_predictions(name: str, severity: int) -> list[np.ndarray]:
        striate_images = torch.cat([corrupt_batch(batch, name, severity, SIZE_PX) for batch in batches])
        package_images = torch.from_numpy(np.stack([corrupt_with_package(image, name, severity) for image in images]))
        return [
            classifier.predict_classes(apply_release_compression(pixels, SIZE_PX)) == labels
            for pixels in (striate_images, package_images)
        ]

    accuracies = {}
    with classifier.runner.inference_context():
        for name in track_progress(CORRUPTIONS, "Corruptions"):
            accuracies[name] = np.mean([check_predictions(name, severity) for severity in SEVERITIES], 0)
    return accuracies


def main() -> None:
    """Print the table, and write it into the manual."""
    accuracies = measure_accuracies()
    pooled_accuracies = [accuracy for name, accuracy in accuracies.items() if name != "elastic_transform"]
    accuracies["all but elastic_transform"] = np.mean(pooled_accuracies, 0)
    rows = []
    for name, accuracy in accuracies.items():
        striate_percent, package_percent = 100 * accuracy
        differences = striate_percent - package_percent
        difference_text = f"{differences.mean():+.1f} ± {1.96 * stats.sem(differences):.1f}"
        rows.append((name, f"{striate_percent.mean():.1f}", f"{package_percent.mean():.1f}", difference_text))
    table = format_markdown_table(("Corruption", "striate", "The package", "Difference, 95%"), rows)
    print(table)
    replace_block(REPOSITORY / "docs/validation.md", "generators", table)


if __name__ == "__main__":
    main()
