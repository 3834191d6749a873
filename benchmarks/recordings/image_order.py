"""The order of the images in inputs that do not name them."""

from pathlib import Path

import numpy as np

from striate.benchmarks.recordings.columns import format_sample
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.options import ImageOrder
from striate.benchmarks.recordings.roles import Choice, RoleAssignments
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.images import sort_naturally


def get_image_order(images: KeyIndex, image_order: ImageOrder | None) -> np.ndarray:
    """Return the images' indices in the order that the `image_order` option names."""
    if image_order is None or not images.has_names:
        return np.arange(len(images))
    if image_order == "natural":
        names = sort_naturally(images.names)
    elif image_order == "lexicographic":
        names = sorted(images.names)
    elif isinstance(image_order, str | Path):
        fix = "It must be natural, lexicographic, or a text file with one image name on each line."
        with wrap_errors(f"Cannot read `image_order` '{image_order}'", fix):
            lines = Path(image_order).expanduser().read_text(encoding="utf-8-sig").splitlines()
        names = [line for line in lines if line.strip()]
    else:
        names = list(image_order)
    order = images.find(np.array(names, dtype=object))
    if not np.array_equal(np.sort(order), np.arange(len(images))):
        raise StriateError(
            f"`image_order` must list each of the {len(images)} images once; got {len(names)} names, which identify "
            f"{len(set(order[order >= 0]))} of them."
        )
    return order


def list_image_order_choices(images: KeyIndex) -> list[Choice]:
    """Return the choices of `image_order`, each with its first image names."""
    choices: list[Choice] = []
    for image_order in ("natural", "lexicographic"):
        names = [images.names[index] for index in get_image_order(images, image_order)[:4]]
        choices.append(({"image_order": image_order}, f"the order is {format_sample(names)}"))
    return choices


def use_image_order(index: KeyIndex, roles: RoleAssignments) -> np.ndarray:
    """Return the order of the entries for an input without names, and record that the result depends on it."""
    if index.kind != "image" or not index.has_names:
        return np.arange(len(index))
    roles.usage.keywords.add("image_order")
    roles.assumes_image_order = roles.options.image_order is None
    return get_image_order(index, roles.options.image_order)


def describe_order(index: KeyIndex, order: np.ndarray) -> str:
    """Return a phrase for `order`, which holds indices into `index`."""
    if not index.has_names:
        return f"the order of the array of {index.kind}s"
    return f"the order {format_sample([index.names[entry] for entry in order[:4]])}"
