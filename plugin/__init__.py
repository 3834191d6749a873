"""Divisive-normalization and complex-cell models, and fast local Brain-Score benchmarks.

Each name is imported on first use, so that `import striate` loads neither torch nor Brain-Score.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_DEFINING_MODULES = {
    "Citation": "striate.reporting.citations",
    "Comparison": "striate.reporting.comparison",
    "Corrupt": "striate.benchmarks.robustness.corruptions.transforms",
    "Difference": "striate.scoring.comparison",
    "EncodingModel": "striate.scoring.encoding.model",
    "LayerMap": "striate.scoring.layer_map",
    "Model": "striate.model_zoo.model",
    "Monitor": "striate.scoring.monitor",
    "Partition": "striate.scoring.variance_partition",
    "Preprocessing": "striate.model_zoo.preprocessing",
    "Result": "striate.benchmarks.results",
    "Results": "striate.benchmarks.results",
    "StriateError": "striate.model_zoo.utils.errors",
    "add_benchmark": "striate.scoring.custom_benchmarks",
    "add_divnorm": "striate.model_zoo.architectures",
    "check": "striate.brainscore.submission.exporter",
    "check_leaderboard": "striate.brainscore.leaderboard_check",
    "cite": "striate.reporting.citations",
    "compare": "striate.api",
    "compare_conditions": "striate.api",
    "corrupt": "striate.benchmarks.robustness.dataset_export",
    "diagnose_installation": "striate.reporting.installation",
    "export": "striate.brainscore.submission.exporter",
    "extract": "striate.scoring.extraction",
    "filters": "striate.benchmarks.filters.analysis",
    "fit_encoding_model": "striate.scoring.encoding.fit",
    "import_scores": "striate.brainscore.imported_scores",
    "inspect": "striate.benchmarks.recordings.inspection",
    "layers": "striate.benchmarks.activations.layer_table",
    "leaderboard": "striate.brainscore.leaderboard_scores",
    "list_catalogue": "striate.reporting.listings",
    "load_encoding_model": "striate.scoring.encoding.model",
    "load_model": "striate.api",
    "map": "striate.api",
    "match_filters": "striate.benchmarks.filters.analysis",
    "measure_tuning": "striate.scoring.tuning",
    "plot": "striate.reporting.plots",
    "predict": "striate.scoring.encoding.model",
    "preprocessing": "striate.api",
    "recordings": "striate.benchmarks.recordings.custom_benchmark",
    "register": "striate.brainscore.registration",
    "report": "striate.reporting.html_report",
    "reproduce": "striate.api",
    "retrofit": "striate.model_zoo.training.retrofit_api",
    "score": "striate.api",
    "sharpening": "striate.benchmarks.filters.analysis",
    "stored": "striate.scoring.queries",
    "sweep": "striate.scoring.sweep_jobs",
    "train": "striate.model_zoo.training.loop",
    "verify": "striate.scoring.verification",
}
__all__ = list(_DEFINING_MODULES)

if TYPE_CHECKING:
    from striate.api import compare as compare
    from striate.api import compare_conditions as compare_conditions
    from striate.api import load_model as load_model
    from striate.api import map as map
    from striate.api import preprocessing as preprocessing
    from striate.api import reproduce as reproduce
    from striate.api import score as score
    from striate.benchmarks.activations.layer_table import layers as layers
    from striate.benchmarks.filters.analysis import filters as filters
    from striate.benchmarks.filters.analysis import match_filters as match_filters
    from striate.benchmarks.filters.analysis import sharpening as sharpening
    from striate.benchmarks.recordings.custom_benchmark import recordings as recordings
    from striate.benchmarks.recordings.inspection import inspect as inspect
    from striate.benchmarks.results import Result as Result
    from striate.benchmarks.results import Results as Results
    from striate.benchmarks.robustness.corruptions.transforms import Corrupt as Corrupt
    from striate.benchmarks.robustness.dataset_export import corrupt as corrupt
    from striate.brainscore.imported_scores import import_scores as import_scores
    from striate.brainscore.leaderboard_check import check_leaderboard as check_leaderboard
    from striate.brainscore.leaderboard_scores import leaderboard as leaderboard
    from striate.brainscore.registration import register as register
    from striate.brainscore.submission.exporter import check as check
    from striate.brainscore.submission.exporter import export as export
    from striate.model_zoo.architectures import add_divnorm as add_divnorm
    from striate.model_zoo.model import Model as Model
    from striate.model_zoo.preprocessing import Preprocessing as Preprocessing
    from striate.model_zoo.training.loop import train as train
    from striate.model_zoo.training.retrofit_api import retrofit as retrofit
    from striate.model_zoo.utils.errors import StriateError as StriateError
    from striate.reporting.citations import Citation as Citation
    from striate.reporting.citations import cite as cite
    from striate.reporting.comparison import Comparison as Comparison
    from striate.reporting.html_report import report as report
    from striate.reporting.installation import diagnose_installation as diagnose_installation
    from striate.reporting.listings import list_catalogue as list_catalogue
    from striate.reporting.plots import plot as plot
    from striate.scoring.comparison import Difference as Difference
    from striate.scoring.custom_benchmarks import add_benchmark as add_benchmark
    from striate.scoring.encoding.fit import fit_encoding_model as fit_encoding_model
    from striate.scoring.encoding.model import EncodingModel as EncodingModel
    from striate.scoring.encoding.model import load_encoding_model as load_encoding_model
    from striate.scoring.encoding.model import predict as predict
    from striate.scoring.extraction import extract as extract
    from striate.scoring.layer_map import LayerMap as LayerMap
    from striate.scoring.monitor import Monitor as Monitor
    from striate.scoring.queries import stored as stored
    from striate.scoring.sweep_jobs import sweep as sweep
    from striate.scoring.tuning import measure_tuning as measure_tuning
    from striate.scoring.variance_partition import Partition as Partition
    from striate.scoring.verification import verify as verify


def __getattr__(name: str) -> Any:
    """Import the module that defines the public `name`, and return its attribute."""
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'striate' has no attribute '{name}'")
    from striate.store.migrations import move_data_out_of_cache

    move_data_out_of_cache()
    module = importlib.import_module(_DEFINING_MODULES[name])
    return getattr(module, name)


def __dir__() -> list[str]:
    return sorted(__all__)
