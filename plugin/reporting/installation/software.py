"""The diagnosis of Python packages and of devices."""

import contextlib
import importlib
import importlib.metadata
import importlib.util
import platform
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from striate.benchmarks.presentation.text import format_count
from striate.brainscore.environment import OPENCV_FIX, is_installed
from striate.reporting.installation.diagnosis import Diagnosis, describe_error

BRAINSCORE_FIX = (
    "Install striate under Python 3.11 or 3.12, the only versions that Brain-Score supports. In a clone, run "
    "`make brainscore`, and then `source .venv-brainscore/bin/activate`."
)
MAT_IO_FIX = "It needs Python 3.13 or later, where installing striate includes it."
BYTES_PER_GIB = 1 << 30


@dataclass(frozen=True)
class Package:
    """A Python package that striate uses.

    Attributes:
        name: The name of its distribution.
        module: The name under which it is imported.
        needed_for: What cannot run without it.
        is_compiled: Whether it has compiled code, which may fail to load although the package is installed.
        optional_fix: How to install it, if installing striate may omit it.
    """

    name: str
    module: str
    needed_for: str
    is_compiled: bool = False
    optional_fix: str | None = None


PACKAGES = (
    Package("striate", "striate", "everything"),
    Package("numpy", "numpy", "all scoring and training", is_compiled=True),
    Package("scipy", "scipy", "all scoring", is_compiled=True),
    Package("torch", "torch", "all scoring and training", is_compiled=True),
    Package("torchvision", "torchvision", "torchvision: and timm: models", is_compiled=True),
    Package("timm", "timm", "timm: models and the flagships"),
    Package("pillow", "PIL.Image", "all images", is_compiled=True),
    Package("matplotlib", "matplotlib", "figures and reports", is_compiled=True),
    Package("pandas", "pandas", "your recordings, and tables", is_compiled=True),
    Package("xarray", "xarray", "activations and per-unit results"),
    Package("netCDF4", "netCDF4", ".nc files", is_compiled=True),
    Package("h5py", "h5py", "HDF5, NWB and MATLAB 7.3 files", is_compiled=True),
    Package("pynwb", "pynwb", "NWB files"),
    Package("pymatreader", "pymatreader", "MATLAB files"),
    Package("nibabel", "nibabel", "NIfTI and GIFTI files"),
    Package("openpyxl", "openpyxl", "Excel files"),
    Package("submitit", "submitit", "sweep"),
    Package("cloudpickle", "cloudpickle", "sweep"),
    Package("mat-io", "matio", "MATLAB strings and tables", optional_fix=MAT_IO_FIX),
    Package("transformers", "transformers", "hf: models", optional_fix="Run `pip install transformers`."),
    Package(
        "brainscore-vision",
        "brainscore_vision",
        "export, check, and Brain-Score's models and benchmarks",
        optional_fix=BRAINSCORE_FIX,
    ),
)
OPENCV = Package("opencv-python", "cv2", "export, check and brainscore: models", True, OPENCV_FIX)


def diagnose_packages() -> Iterator[Diagnosis]:
    """Yield the state of Python and of each package. OpenCV matters only where Brain-Score is installed."""
    yield Diagnosis("packages", "Python", "ok", platform.python_version(), "everything", is_required=True)
    yield from map(_diagnose_package, PACKAGES)
    if is_installed():
        yield _diagnose_package(OPENCV)


def _diagnose_package(package: Package) -> Diagnosis:
    is_required = package.optional_fix is None
    create_diagnosis = partial(
        Diagnosis, "packages", package.name, needed_for=package.needed_for, is_required=is_required
    )
    if importlib.util.find_spec(package.module.partition(".")[0]) is None:
        return create_diagnosis("missing", None, fix=package.optional_fix or f"Run `pip install {package.name}`.")
    version = None
    if package.is_compiled:
        try:
            version = getattr(importlib.import_module(package.module), "__version__", None)
        except Exception as error:  # a binary incompatibility may raise any type
            fix = package.optional_fix or f"Run `pip install --force-reinstall {package.name}`."
            return create_diagnosis("broken", describe_error(error), fix=fix)
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        version = importlib.metadata.version(package.name)
    return create_diagnosis("ok", version)


def diagnose_devices() -> list[Diagnosis]:
    """Return the state of the CPU, and of MPS on macOS or of CUDA elsewhere."""
    try:
        import torch

        cpu = Diagnosis(
            "devices", "cpu", "ok", format_count(torch.get_num_threads(), "thread"), "--device cpu", is_required=True
        )
        return [cpu, *(_diagnose_mps() if sys.platform == "darwin" else _diagnose_cuda())]
    except Exception as error:
        fix = "Repair torch, or the GPU's driver."
        return [Diagnosis("devices", "all", "broken", describe_error(error), "all scoring and training", fix)]


def _diagnose_cuda() -> Iterator[Diagnosis]:
    import torch

    if not torch.cuda.is_available():
        fix = "Optional. With an NVIDIA GPU, check its driver with `nvidia-smi`, and check CUDA_VISIBLE_DEVICES."
        details = f"torch is built for CUDA {torch.version.cuda}, and finds no GPU"
        if torch.version.cuda is None:
            fix = "Optional. With an NVIDIA GPU, install a CUDA build of torch from pytorch.org."
            details = "torch is built without CUDA"
        yield Diagnosis("devices", "cuda", "missing", details, "--device cuda", fix)
        return
    for index in range(torch.cuda.device_count()):
        properties = torch.cuda.get_device_properties(index)
        details = f"{properties.name}, {properties.total_memory / BYTES_PER_GIB:.0f} GiB"
        yield Diagnosis("devices", f"cuda:{index}", "ok", details, f"--device cuda:{index}")


def _diagnose_mps() -> Iterator[Diagnosis]:
    import torch

    if torch.backends.mps.is_available():
        yield Diagnosis("devices", "mps", "ok", platform.machine(), "--device mps")
    else:
        fix = "Optional. It needs Apple silicon, a current macOS and an arm64 build of Python."
        yield Diagnosis("devices", "mps", "missing", platform.machine(), "--device mps", fix)
