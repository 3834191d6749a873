"""A small image set and an epoch callback for tests of training."""

from tests.support.synthetic_data import make_textures, save_images


def save_brightness_classes(directory):
    """Write train/ and test/ splits with 40 images in each of the classes "bright" and "dark"."""
    for seed, split in enumerate(("train", "test")):
        save_images(make_textures(40, seed=seed) // 3, directory / split / "dark")
        save_images(make_textures(40, seed=seed + 2) // 3 + 170, directory / split / "bright")
    return directory


def interrupt_second_epoch(epoch, *_):
    """Raise `KeyboardInterrupt` after epoch 2 is trained, and before its state is saved."""
    if epoch == 2:
        raise KeyboardInterrupt
