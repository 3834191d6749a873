"""Export of corrupted images, in the directory layout of the ImageNet-C release."""

from pathlib import Path, PurePosixPath

import torch
from PIL import Image

from striate.benchmarks.robustness.corruptions import transforms
from striate.benchmarks.robustness.corruptions.batch import ImageBatch
from striate.benchmarks.robustness.corruptions.constants import RELEASE_JPEG_QUALITY
from striate.benchmarks.robustness.datasets import (
    CLEAN,
    DATASETS,
    DatasetSpec,
    ImageSelection,
    VariantFilter,
    read_clean_images,
    select_variants,
)
from striate.benchmarks.robustness.experiment import BATCH_SIZES
from striate.model_zoo.utils.devices import select_device
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import track_progress
from striate.model_zoo.utils.storage import read_cache_entry, write_atomically, write_json

MANIFEST_NAME = "regenerated.json"


def corrupt(
    images: str | Path,
    output: str | Path,
    *,
    size: int = 224,
    corruptions: VariantFilter = None,
    severities: VariantFilter = None,
    limit: int | None = None,
    seed: int = 0,
    device: str | None = None,
) -> int:
    """Write corrupted copies of images to `output`/corruption/severity/…. A repeated call resumes.

    Args:
        images: A directory, zip or tar of clean images.
        output: A new directory.
        size: The side length in pixels, which selects the corruptions' parameters: 224, 64 or 32.
        corruptions: The corruptions or families to write. By default, all.
        severities: The severities to write. By default, all.
        limit: The size of a seeded, class-balanced sample of the images. By default, all are used.
        seed: The seed of the noise and of the sample.
        device: cpu, cuda, cuda:N or mps. By default, the best one available.

    Returns:
        The number of image files.
    """
    if size not in RELEASE_JPEG_QUALITY:
        raise StriateError(f"`size` must be 224, 64 or 32, the sizes that have published parameters; got {size}.")
    dataset = next(spec for spec in DATASETS.values() if spec.size_px == size)
    input_path = Path(images).expanduser()
    output_directory = Path(output).expanduser()
    if output_directory.resolve().is_relative_to(input_path.resolve()):
        raise StriateError(f"The output directory {output_directory} is inside {input_path}. Choose one outside it.")
    variants = select_variants(corruptions, severities)
    selection = read_clean_images(input_path, dataset, variants, require_labels=False).sample_images(limit, seed)
    quality = RELEASE_JPEG_QUALITY[size]
    suffix = ".JPEG" if quality else ".png"
    names = {
        index: _build_output_name(selection, index, dataset).with_suffix(suffix) for index in selection.image_indices
    }
    if len(set(names.values())) < len(names):
        raise StriateError(
            f"Some images in {input_path} differ only in their suffix, and would share an output file. Rename them."
        )
    _write_manifest(output_directory, {"size": size, "seed": seed, "images": selection.compute_content_hash()})

    torch_device = select_device(device)
    batch_size = BATCH_SIZES[size]
    for start in track_progress(range(0, len(names), batch_size), "Corrupting"):
        indices = selection.image_indices[start : start + batch_size]
        batch = ImageBatch(torch.from_numpy(selection.load_pixels(CLEAN, indices)), torch_device)
        for corruption, severity in selection.variants:
            paths = [output_directory / corruption / str(severity) / names[index] for index in indices]
            if all(path.exists() for path in paths):
                continue
            corrupted = transforms.corrupt_batch(batch, corruption, severity, size, seed).cpu().numpy()
            for pixels, path in zip(corrupted, paths, strict=True):
                with write_atomically(path) as temporary_path:
                    Image.fromarray(pixels).save(temporary_path, quality=quality)
    return len(names) * len(selection.variants)


def _build_output_name(selection: ImageSelection, index: int, dataset: DatasetSpec) -> PurePosixPath:
    """Return an image's path below the severity directory. It cannot leave that directory."""
    parts = [part for part in PurePosixPath(selection.names[index]).parts if part not in ("/", "..")]
    label = selection.labels[index]
    if dataset.infer_class("/".join(parts)) is None and label.startswith("n0"):
        parts = [label, parts[-1]]  # the synset came from an annotation file, and not from the path
    return PurePosixPath(*parts)


def _write_manifest(directory: Path, manifest: dict[str, object]) -> None:
    """Write `manifest` into `directory`, which must be new, be empty or have the same manifest."""
    has_files = directory.exists() and any(directory.iterdir())
    if has_files and read_cache_entry(directory / MANIFEST_NAME) != manifest:
        raise StriateError(f"{directory} holds other files, or a run with other settings. Choose a new directory.")
    write_json(directory / MANIFEST_NAME, manifest)
