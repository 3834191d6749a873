"""Detection of the Brain-Score benchmarks whose protocol striate reproduces exactly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from brainscore_vision.benchmark_helpers import neural_common
from brainscore_vision.metric_helpers import temporal
from brainscore_vision.metric_helpers.xarray_utils import XarrayRegression
from brainscore_vision.metrics.rdm.metric import RDM, RDMSimilarity
from brainscore_vision.metrics.regression_correlation import metric as native_metrics
from sklearn.linear_model import Ridge, RidgeCV

# This subclass only averages over its time bins, which striate does for every temporal benchmark.
TIME_AVERAGING_CLASS = "brainscore_vision.benchmarks.li2026.benchmark._TemporalNeuralBenchmark"
# This class returns the unweighted mean of its sessions' scores, each a `NeuralBenchmark`.
SESSION_AVERAGING_CLASS = "brainscore_vision.benchmarks.cowley2026.benchmark._CombinedNeuralBenchmark"
MATRIX_DIMS = {"presentation", "neuroid"}


@dataclass(frozen=True)
class Estimator:
    """The striate metric that is equivalent to a Brain-Score metric.

    Attributes:
        metric: The metric's name.
        alphas: The one penalty of `ridge`, or the penalties that `ridgecv` selects from.
    """

    metric: str
    alphas: tuple[float, ...] = ()


@dataclass(frozen=True)
class MatchedProtocol:
    """The estimator and the data of a benchmark that striate reproduces.

    Attributes:
        estimator: The equivalent metric.
        assemblies: One (presentation, neuroid, …) assembly, or the training and test assemblies of a fixed split.
    """

    estimator: Estimator
    assemblies: list[Any]


def match_protocol(native_benchmark: Any) -> MatchedProtocol | None:
    """Return the protocol of `native_benchmark`, or None if only Brain-Score's code can run it."""
    if estimator := _match_cross_validation(native_benchmark) or _match_rsa(native_benchmark):
        assemblies = [native_benchmark._assembly]
    elif estimator := _match_fixed_split(native_benchmark):
        assemblies = [native_benchmark.train_assembly, native_benchmark.test_assembly]
    else:
        return None
    assemblies = [assembly.transpose("presentation", "neuroid", ...) for assembly in assemblies]
    if not all(_has_one_finite_row_per_stimulus(assembly) for assembly in assemblies):
        return None
    return MatchedProtocol(estimator, assemblies)


def list_combined_benchmarks(native_benchmark: Any) -> list[Any]:
    """Return the benchmarks whose scores `native_benchmark` averages. Empty unless it is `SESSION_AVERAGING_CLASS`."""
    return native_benchmark._sessions if _get_class_path(native_benchmark) == SESSION_AVERAGING_CLASS else []


def _get_class_path(instance: object) -> str:
    return f"{type(instance).__module__}.{type(instance).__name__}"


def _has_one_finite_row_per_stimulus(assembly: Any) -> bool:
    stimulus_ids = assembly["stimulus_id"].values
    return len(set(stimulus_ids)) == len(stimulus_ids) and bool(np.isfinite(assembly.values).all())


def _inherits_scoring(native_benchmark: Any, base_class: type[Any]) -> bool:
    """Return whether `native_benchmark` is a `base_class` that overrides none of its scoring methods."""
    if not isinstance(native_benchmark, base_class) or not isinstance(native_benchmark._visual_degrees, int | float):
        return False
    if _get_class_path(native_benchmark) == TIME_AVERAGING_CLASS:
        return True
    benchmark_class = type(native_benchmark)
    method_names = [name for name in ("__call__", "get_score") if hasattr(base_class, name)]
    return all(
        getattr(benchmark_class, name) is getattr(base_class, name) and name not in vars(native_benchmark)
        for name in method_names
    )


def _match_cross_validation(native_benchmark: Any) -> Estimator | None:
    """Return the estimator of a `NeuralBenchmark`, with or without time bins."""
    if not _inherits_scoring(native_benchmark, neural_common.NeuralBenchmark):
        return None
    metric: Any = getattr(native_benchmark, "_similarity_metric", None)
    if type(metric) is not native_metrics.CrossRegressedCorrelation or metric.cross_validation._preprocess_indices:
        return None
    dims = set(native_benchmark._assembly.dims)
    if dims == MATRIX_DIMS:
        return _match_regression(metric.regression, metric.correlation)

    spans_time = type(metric.regression) is temporal.SpanTimeRegression and type(metric.correlation) is temporal.PerTime
    if dims != {*MATRIX_DIMS, "time_bin"} or not spans_time:
        return None
    estimator = _match_regression(metric.regression._regression, metric.correlation.callable)
    # Brain-Score's leave-one-out search would hold out one time bin of an image, and not the whole image.
    if estimator is None or estimator.metric == "ridgecv":
        return None
    # A network's response is the same in every bin, so a fit to all bins is a fit to their mean with a smaller penalty.
    bin_count = native_benchmark._assembly.sizes["time_bin"]
    return Estimator(estimator.metric, tuple(alpha / bin_count for alpha in estimator.alphas))


def _match_fixed_split(native_benchmark: Any) -> Estimator | None:
    """Return the estimator of a `TrainTestNeuralBenchmark`."""
    if not _inherits_scoring(native_benchmark, neural_common.TrainTestNeuralBenchmark):
        return None
    metric: Any = getattr(native_benchmark, "_similarity_metric", None)
    if type(metric) is not native_metrics.TrainTestSplitCorrelation:
        return None
    supported_modes = (neural_common.explained_variance, neural_common.neuroid_wise_explained_var)
    if native_benchmark.ceiling_mode not in supported_modes:
        return None
    train_assembly = native_benchmark.train_assembly
    test_assembly = native_benchmark.test_assembly
    if not set(train_assembly.dims) == set(test_assembly.dims) == MATRIX_DIMS:
        return None
    if not np.array_equal(train_assembly["neuroid_id"].values, test_assembly["neuroid_id"].values):
        return None
    return _match_regression(metric.regression, metric.correlation)


def _match_rsa(native_benchmark: Any) -> Estimator | None:
    """Return the estimator of an `RSABenchmark` with the default distance and correlation."""
    is_default_rsa = (
        _inherits_scoring(native_benchmark, neural_common.RSABenchmark)
        and _has_same_state(native_benchmark._rdm, RDM())
        and _has_same_state(native_benchmark._similarity, RDMSimilarity())
        and set(native_benchmark._assembly.dims) == MATRIX_DIMS
    )
    return Estimator("rdm") if is_default_rsa else None


def _match_regression(regression: Any, correlation: Any) -> Estimator | None:
    """Return the estimator of a PLS, ridge or cross-validated ridge regression that is scored by Pearson's r."""
    if type(regression) is not XarrayRegression:
        return None
    if not _has_same_state(correlation, native_metrics.pearsonr_correlation()):
        return None
    regressor = regression._regression
    if _has_same_parameters(regressor, native_metrics.pls_regression()._regression):
        return Estimator("pls")
    if type(regressor) is native_metrics.DualRidgeRegression or _has_same_parameters(regressor, Ridge(), ("alpha",)):
        has_positive_scalar_alpha = np.ndim(regressor.alpha) == 0 and regressor.alpha > 0
        return Estimator("ridge", (float(regressor.alpha),)) if has_positive_scalar_alpha else None
    is_dual_ridge_cv = (
        type(regressor) is native_metrics.DualRidgeCVRegression
        and not regressor._ridgecv_kwargs
        and regressor.alphas is not None
    )
    if is_dual_ridge_cv or _has_same_parameters(regressor, RidgeCV(), ("alphas", "store_cv_results")):
        alphas = np.atleast_1d(regressor.alphas).astype(float).tolist()
        return Estimator("ridgecv", tuple(sorted(set(alphas))))
    return None


def _has_same_state(component: object, default: object) -> bool:
    return type(component) is type(default) and vars(component) == vars(default)


def _has_same_parameters(regressor: Any, default: Any, ignored_names: tuple[str, ...] = ()) -> bool:
    """Return whether two scikit-learn estimators have the same class and, but for `ignored_names`, parameters."""
    if type(regressor) is not type(default):
        return False
    default_parameters = default.get_params()
    return all(
        value == default_parameters[name] for name, value in regressor.get_params().items() if name not in ignored_names
    )
