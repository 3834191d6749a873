"""Volumes and surfaces in which six known locations carry the shared responses, and all others carry noise."""

import nibabel
import numpy as np
from nibabel import gifti

GRID_SHAPE = (4, 5, 3)
AFFINE = np.array([[-2, 0.1, 0, 30], [0.1, 2, 0, -40], [0, 0, 2.5, 7], [0, 0, 0, 1]])
VOXELS = ([0, 0, 1, 2, 3, 3], [1, 4, 2, 0, 0, 3], [2, 0, 1, 1, 2, 0])  # in C order, and not in Fortran order
VERTEX_COUNT = 30
VERTICES = [2, 3, 11, 17, 20, 29]


def make_volumes(rows, affine=AFFINE):
    """Return a NIfTI image with a volume for each of the (trials, 6) `rows`."""
    data = np.random.default_rng(0).normal(10, 1, size=(*GRID_SHAPE, len(rows)))
    data[VOXELS] = rows.T
    return nibabel.Nifti1Image(data, affine)


def make_mask(labels=1, affine=AFFINE, shape=GRID_SHAPE):
    data = np.zeros(shape, np.float32)
    data[VOXELS] = labels
    return nibabel.Nifti1Image(data, affine)


def make_surface(rows, structure="CortexLeft", names=None):
    """Return a GIFTI image with a data array for each of `rows`, which is 0 outside `VERTICES`."""
    data = np.zeros((len(rows), VERTEX_COUNT), np.float32)
    data[:, VERTICES] = rows
    metadata = [{}] * len(rows) if names is None else [{"Name": str(name)} for name in names]
    arrays = [gifti.GiftiDataArray(row, meta=fields) for row, fields in zip(data, metadata, strict=True)]
    structure_fields = {"AnatomicalStructurePrimary": structure} if structure else {}
    return gifti.GiftiImage(meta=gifti.GiftiMetaData(structure_fields), darrays=arrays)


def make_surface_mask(structure="CortexLeft"):
    return make_surface(np.ones((1, 6)), structure)
