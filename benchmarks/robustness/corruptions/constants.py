"""The published parameters of ImageNet-C, Tiny ImageNet-C and CIFAR-C, by image size. This module loads no torch."""

from typing import Any

SEVERITIES = (1, 2, 3, 4, 5)
CORRUPTION_FAMILIES = {
    "noise": ("gaussian_noise", "shot_noise", "impulse_noise"),
    "blur": ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    "weather": ("snow", "frost", "fog", "brightness"),
    "digital": ("contrast", "elastic_transform", "pixelate", "jpeg_compression"),
}
STANDARD_CORRUPTIONS = tuple(name for family in CORRUPTION_FAMILIES.values() for name in family)
EXTRA_CORRUPTIONS = ("speckle_noise", "gaussian_blur", "spatter", "saturate")
CORRUPTIONS = STANDARD_CORRUPTIONS + EXTRA_CORRUPTIONS
RELEASE_JPEG_QUALITY = {224: 85, 64: 85, 32: None}  # CIFAR-C was released as arrays, with no JPEG step

# AlexNet's top-1 errors on ImageNet, which normalize the mCE. A corruption's is the mean over its severities.
ALEXNET_CLEAN_ERROR = 0.43478
ALEXNET_ERRORS = {
    "gaussian_noise": 0.886428,
    "shot_noise": 0.894468,
    "impulse_noise": 0.922640,
    "defocus_blur": 0.819880,
    "glass_blur": 0.826268,
    "motion_blur": 0.785948,
    "zoom_blur": 0.798360,
    "snow": 0.866816,
    "frost": 0.826572,
    "fog": 0.819324,
    "brightness": 0.564592,
    "contrast": 0.853204,
    "elastic_transform": 0.646056,
    "pixelate": 0.717840,
    "jpeg_compression": 0.606500,
    "speckle_noise": 0.845388,
    "gaussian_blur": 0.787108,
    "spatter": 0.717512,
    "saturate": 0.658248,
}

# By image size and corruption: each parameter's values at the five severities, in the order of the `apply_` function.
# fmt: off
_PARAMETERS: dict[int, dict[str, list[Any]]] = {
    224: {
        "gaussian_noise": [(.08, .12, .18, .26, .38)],
        "shot_noise": [(60, 25, 12, 5, 3)],
        "impulse_noise": [(.03, .06, .09, .17, .27)],
        "defocus_blur": [(3, 4, 6, 8, 10), (.1, .5, .5, .5, .5)],
        "glass_blur": [(.7, .9, 1, 1.1, 1.5), (1, 2, 2, 3, 4), (2, 1, 3, 2, 2)],
        "motion_blur": [(10, 15, 15, 15, 20), (3, 5, 8, 12, 15)],
        "zoom_blur": [(1.11, 1.16, 1.21, 1.26, 1.31), (.01, .01, .02, .02, .03)],
        "snow": [(.1, .2, .55, .55, .55), (.3,) * 5, (3, 2, 4, 4.5, 2.5), (.5, .5, .9, .85, .85),
                 (10, 12, 12, 12, 12), (4, 4, 8, 8, 12), (.8, .7, .7, .65, .55)],
        "frost": [(1, .8, .7, .65, .6), (.4, .6, .7, .7, .75), (1,) * 5],
        "fog": [(1.5, 2, 2.5, 2.5, 3), (2, 2, 1.7, 1.5, 1.4)],
        "brightness": [(.1, .2, .3, .4, .5)],
        "contrast": [(.4, .3, .2, .1, .05)],
        # The reference scales these by 244, and not by 224.
        "elastic_transform": [(244,) * 5, (2, 2, .05, .07, .12), (.7, .08, .01, .01, .01), (.1, .2, .02, .02, .02)],
        "pixelate": [(.6, .5, .4, .3, .25)],
        "jpeg_compression": [(25, 18, 15, 10, 7)],
        "speckle_noise": [(.15, .2, .35, .45, .6)],
        "gaussian_blur": [(1, 2, 3, 4, 6)],
        "spatter": [(.65, .65, .65, .65, .67), (.3, .3, .3, .3, .4), (4, 3, 2, 1, 1), (.69, .68, .68, .65, .65),
                    (.6, .6, .5, 1.5, 1.5), (0, 0, 0, 1, 1)],
        "saturate": [(.3, .1, 2, 5, 20), (0, 0, 0, .1, .2)],
    },
    64: {
        "gaussian_noise": [(.04, .08, .12, .15, .18)],
        "shot_noise": [(250, 100, 50, 30, 15)],
        "impulse_noise": [(.01, .02, .05, .08, .14)],
        "defocus_blur": [(.5, 1, 1.5, 2.5, 3), (.6, .1, .1, .01, .1)],
        "glass_blur": [(.1, .5, .6, .7, .9), (1, 1, 1, 2, 2), (1, 1, 2, 1, 2)],
        "motion_blur": [(10, 10, 10, 10, 12), (1, 1.5, 2, 2.5, 3)],
        "zoom_blur": [(1.06, 1.11, 1.16, 1.21, 1.26), (.01,) * 5],
        "snow": [(.1, .1, .15, .25, .3), (.2, .2, .3, .3, .3), (1, 1, 1.75, 2.25, 1.25), (.6, .5, .55, .6, .65),
                 (8, 10, 10, 12, 14), (3, 4, 4, 6, 12), (.8, .8, .7, .65, .6)],
        "frost": [(1, .9, .8, .75, .7), (.3, .4, .45, .5, .55), (.3,) * 5],
        "fog": [(.4, .7, 1, 1.5, 2), (3, 3, 2.5, 2, 1.75)],
        "brightness": [(.1, .2, .3, .4, .5)],
        "contrast": [(.4, .3, .2, .1, .05)],
        "elastic_transform": [(64,) * 5, (0, .05, .1, .1, .16), (0, .3, .08, .03, .03), (.08, .06, .06, .03, .02)],
        "pixelate": [(.9, .8, .7, .6, .5)],
        "jpeg_compression": [(65, 58, 50, 40, 25)],
        "speckle_noise": [(.15, .2, .25, .3, .35)],
        "gaussian_blur": [(.5, .75, 1, 1.25, 1.5)],
        "spatter": [(.62, .65, .65, .65, .65), (.1, .1, .3, .1, .1), (.7, .8, 1, .7, .5), (.7, .7, .69, .68, .67),
                    (.6,) * 5, (0, 0, 0, 1, 1)],
        "saturate": [(.3, .1, 2, 5, 30), (0, 0, 0, .1, .2)],
    },
    32: {
        "gaussian_noise": [(.04, .06, .08, .09, .1)],
        "shot_noise": [(500, 250, 100, 75, 50)],
        "impulse_noise": [(.01, .02, .03, .05, .07)],
        "defocus_blur": [(.3, .4, .5, 1, 1.5), (.4, .5, .6, .2, .1)],
        "glass_blur": [(.05, .25, .4, .25, .4), (1,) * 5, (1, 1, 1, 2, 2)],
        "motion_blur": [(6, 6, 6, 8, 9), (1, 1.5, 2, 2, 2.5)],
        "zoom_blur": [(1.06, 1.11, 1.16, 1.21, 1.26), (.01,) * 5],
        "snow": [(.1, .1, .15, .25, .3), (.2, .2, .3, .3, .3), (1, 1, 1.75, 2.25, 1.25), (.6, .5, .55, .6, .65),
                 (8, 10, 10, 12, 14), (3, 4, 4, 6, 12), (.95, .9, .9, .85, .8)],
        "frost": [(1, 1, .9, .85, .75), (.2, .3, .4, .4, .45), (.2,) * 5],
        "fog": [(.2, .5, .75, 1, 1.5), (3, 3, 2.5, 2, 1.75)],
        "brightness": [(.05, .1, .15, .2, .3)],
        "contrast": [(.75, .5, .4, .3, .15)],
        "elastic_transform": [(32,) * 5, (0, .05, .08, .1, .1), (0, .2, .06, .04, .03), (.08, .07, .06, .05, .03)],
        "pixelate": [(.95, .9, .85, .75, .65)],
        "jpeg_compression": [(80, 65, 58, 50, 40)],
        "speckle_noise": [(.06, .1, .12, .16, .2)],
        "gaussian_blur": [(.4, .6, .7, .8, 1)],
        "spatter": [(.62, .65, .65, .65, .65), (.1, .1, .3, .1, .1), (.7, .8, 1, .7, .5), (.7, .7, .69, .69, .68),
                    (.5, .5, .5, .6, .6), (0, 0, 0, 1, 1)],
        "saturate": [(.3, .1, 1.5, 2, 2.5), (0, 0, 0, .1, .2)],
    },
}
# fmt: on


def get_parameters(corruption: str, severity: int, size_px: int) -> list[Any]:
    """Return the arguments of the corruption's `apply_` function at `severity`, for 224, 64 or 32 pixels."""
    return [values[severity - 1] for values in _PARAMETERS[size_px][corruption]]
