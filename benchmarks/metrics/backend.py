"""The choice of the device on which a metric runs, and the primitives whose best algorithm depends on that device."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.metrics.correlation import nan_median
from striate.model_zoo.utils.device_memory import is_out_of_memory
from striate.model_zoo.utils.devices import use_full_precision
from striate.model_zoo.utils.progress import log_status

CPU = torch.device("cpu")
MAX_CPU_EIGH_ROWS = 2000  # beyond this, SciPy's OpenBLAS repays its import: it is a third faster on AMD processors
MIN_IN_PLACE_ROWS = 12_000  # the faster of SciPy's eigensolvers allocates two more matrices
MAX_DEVICE_EIGH_ROWS = 26_000  # the size of cuSOLVER's workspace overflows a 32-bit integer above about 26,700
MAX_CHUNK_ELEMENTS = 1 << 20  # of a temporary array; the page faults of a larger one cost more than its arithmetic

Value = TypeVar("Value")


def get_float64_device(device: torch.device | str) -> torch.device:
    """Return `device` if it supports float64. MPS does not, so its metrics run on the CPU."""
    device = torch.device(device)
    return CPU if device.type == "mps" else device


def run_with_host_fallback(compute: Callable[[torch.device], Value], device: torch.device) -> Value:
    """Return `compute(device)`, or `compute(CPU)` if the device runs out of memory. TF32 and autocast are disabled."""
    with use_full_precision():
        if device.type != "cpu":
            try:
                return compute(device)
            except RuntimeError as error:  # leaving the handler frees the failed attempt's tensors
                if not is_out_of_memory(error):
                    raise
        return compute(CPU)


def convert_to_tensor(array: np.ndarray, device: torch.device = CPU) -> Tensor:
    """Return `array` as a tensor on `device`. On the CPU, the two share their memory unless `array` is read-only."""
    return torch.from_numpy(np.require(array, requirements="W")).to(device)


def decompose_symmetric(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ascending eigenvalues and the eigenvectors of the symmetric `matrix`, which may be overwritten."""
    max_row_count = MAX_CPU_EIGH_ROWS if matrix.device.type == "cpu" else MAX_DEVICE_EIGH_ROWS
    if len(matrix) < max_row_count:
        return torch.linalg.eigh(matrix)
    from scipy import linalg

    driver = "evd"
    if len(matrix) >= MIN_IN_PLACE_ROWS:
        driver = "evr"
        log_status(f"Decomposing a matrix of {len(matrix):,} rows. This step takes many minutes.")
    # The transpose is in Fortran order, which LAPACK does not copy.
    eigenvalues, eigenvectors = linalg.eigh(matrix.cpu().numpy().T, overwrite_a=True, check_finite=False, driver=driver)
    return convert_to_tensor(eigenvalues, matrix.device), convert_to_tensor(eigenvectors, matrix.device)


def decompose_products(products: Tensor) -> tuple[Tensor, Tensor]:
    """Return `decompose_symmetric` of a matrix XᵀX, with no eigenvalue below its rounding error, so none is zero."""
    eigenvalues, eigenvectors = decompose_symmetric(products)
    precision = torch.finfo(eigenvalues.dtype)
    return eigenvalues.clamp_min(precision.eps * eigenvalues[-1] + precision.tiny), eigenvectors


def compute_nan_median(values: Tensor) -> Tensor:
    """Return `nan_median` of `values`, an array of shape (…, n_rows, n_values), on their device."""
    if values.device.type == "cpu":  # NumPy's selection is several times faster than torch's sort
        return torch.from_numpy(nan_median(values.numpy()))
    is_missing = values.isnan()
    present_counts = (~is_missing).sum(-1, keepdim=True)
    middle_indices = torch.cat([(present_counts - 1).clamp_min(0) // 2, present_counts // 2], -1)
    sorted_values = values.masked_fill(is_missing, torch.inf).sort().values  # a radix sort may put −NaN first
    return sorted_values.gather(-1, middle_indices).masked_fill_(present_counts == 0, torch.nan).mean(-1)


def sort_values(values: Tensor) -> tuple[Tensor, Tensor]:
    """Sort `values`, an array of shape (n_values,) without NaN.

    Returns:
        Ascending integer keys, which are equal exactly where the sorted values are, and the indices that sort.
    """
    # torch sorts integers by radix sort, which on a CPU is three times faster than its sort of floats.
    keys = values.to(torch.float64, copy=True).view(torch.int64)
    for chunk in keys.split(MAX_CHUNK_ELEMENTS):
        signs = chunk >> 63  # −1 or 0
        chunk.bitwise_and_(torch.iinfo(torch.int64).max).bitwise_xor_(signs).sub_(signs)  # to two's complement
    if keys.device.type != "cpu":
        return keys.sort()
    return torch.sort(keys, out=(keys, torch.empty_like(keys)))  # a CPU can sort in place, which saves a copy
