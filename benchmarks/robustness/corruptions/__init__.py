"""The 19 corruptions of Hendrycks & Dietterich (2019), for a batch of images on any device.

Each `apply_` function takes the batch, its `NoiseGenerator` and the parameters of one severity. It returns
(images, 3, height, width) values on the scale 0–255, which the caller clips. `transforms.py` is the entry point.
"The reference" is the authors' code, which generated the released files.
"""
