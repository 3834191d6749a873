"""Brain-Score's metrics, as pure functions of a layer's `Kernel`. Importing this module does not load torch.

To add a metric, write its function and list a `Metric` here, or name one in the entry point group `striate.metrics`.

A metric runs on the device of its kernel, or on the CPU if that device lacks float64 or memory (see `backend`). Splits
and all other random draws come from NumPy, so they are the same on every device.

Array shapes in this package use these names:

- n_stimuli, n_train, n_test: all stimuli, and those in a split's training set and test set;
- n_pairs: unordered pairs of stimuli, n_stimuli · (n_stimuli − 1) / 2;
- n_features: the activations of a layer for one stimulus;
- n_units, n_repeats, n_subjects: recorded neurons or voxels, presentations of a stimulus, and people or animals;
- n_splits, n_alphas, n_draws: cross-validation splits, ridge penalties, and bootstrap samples.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Protocol, TypeVar

from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.registry import Registry

if TYPE_CHECKING:
    from torch import Tensor

    from striate.benchmarks.metrics.kernel import Kernel
    from striate.benchmarks.metrics.similarity import SimilaritySteps
    from striate.benchmarks.metrics.splits import Split

SPATIAL = "spatial"  # the metric that reads a layer's `spatial.PooledMaps` instead of its kernel

Function = TypeVar("Function", bound=Callable[..., Any])


class RegressionFunction(Protocol):
    """A cross-validated regression from a layer to recorded responses."""

    def __call__(
        self, kernel: "Kernel", responses: "Tensor", splits: "Sequence[Split]", fitted_mask: "Tensor", /
    ) -> "list[Tensor]":
        """Fit each split's training stimuli, and predict the responses to its test stimuli.

        Args:
            kernel: The layer's inner products between the stimuli.
            responses: Float64 array of shape (n_stimuli, n_units).
            splits: The training and test indices of each split.
            fitted_mask: Boolean array of shape (n_splits, n_units). The units that take part in each split's fit.

        Returns:
            For each split, an array of shape (n_test, n_units).
        """


@dataclass(frozen=True, kw_only=True)
class Metric(Generic[Function]):
    """A named method of comparing a layer with recorded responses.

    Attributes:
        name: The value of the `metric` option.
        label: The name in tables.
        phrase: The description in a methods paragraph.
        function: The implementation. The subclass determines its signature.
        supports_devices: Whether `function` accepts tensors on the model's device. Otherwise they are on the CPU.
    """

    name: str
    label: str
    phrase: str
    function: Function
    supports_devices: bool = False


class RegressionMetric(Metric[RegressionFunction]):
    """A metric whose `function` maps a kernel, responses and splits to each split's predictions."""


class SimilarityMetric(Metric[Callable[[], "SimilaritySteps"]]):
    """A metric whose `function` takes no arguments and returns `similarity.SimilaritySteps`."""


# These functions defer the import of torch until a metric is computed.


def _predict_pls(
    kernel: "Kernel", responses: "Tensor", splits: "Sequence[Split]", fitted_mask: "Tensor"
) -> "list[Tensor]":
    from striate.benchmarks.metrics.pls import predict_pls

    return predict_pls(kernel, responses, splits, fitted_mask)


def _predict_ridge(
    kernel: "Kernel", responses: "Tensor", splits: "Sequence[Split]", _fitted_mask: "Tensor", *alpha: float
) -> "list[Tensor]":
    from striate.benchmarks.metrics.ridge import predict_ridge

    return predict_ridge(kernel, responses, splits, *alpha)


def _predict_ridgecv(
    kernel: "Kernel", responses: "Tensor", splits: "Sequence[Split]", fitted_mask: "Tensor"
) -> "list[Tensor]":
    from striate.benchmarks.metrics.ridge import cross_validate_ridge

    return [fit.predictions for fit in cross_validate_ridge(kernel, responses, splits, fitted_mask)]


def _reject_kernel(*_arguments: object) -> NoReturn:
    """Raise, because a kernel has no positions. `spatial.fit_spatial` fits this metric."""
    raise StriateError("The metric spatial requires a network's feature maps. Use it through `striate.score`.")


def _get_rdm_steps() -> "SimilaritySteps":
    from striate.benchmarks.metrics.similarity import RDM_STEPS

    return RDM_STEPS


def _get_cka_steps() -> "SimilaritySteps":
    from striate.benchmarks.metrics.similarity import CKA_STEPS

    return CKA_STEPS


METRICS: Registry[Metric] = Registry(
    "metric",
    "striate.metrics",
    [
        RegressionMetric(
            name="pls",
            label="PLS-25",
            phrase="by partial least squares with 25 components",
            function=_predict_pls,
            supports_devices=True,
        ),
        RegressionMetric(
            name="ridge",
            label="ridge (α = 1)",
            phrase="by ridge regression (α = 1)",
            function=_predict_ridge,
            supports_devices=True,
        ),
        RegressionMetric(
            name="ridgecv",
            label="ridge (leave-one-out α)",
            phrase="by ridge regression with a leave-one-out penalty",
            function=_predict_ridgecv,
            supports_devices=True,
        ),
        RegressionMetric(
            name=SPATIAL,
            label="spatial readout",
            phrase="by ridge regression on channels pooled under Gaussian masks (each unit's masks and penalties were "
            "selected by generalized cross-validation on the training stimuli)",
            function=_reject_kernel,
            supports_devices=True,
        ),
        SimilarityMetric(
            name="rdm",
            label="RDM Spearman ρ",
            phrase="as the Spearman correlation between dissimilarity matrices (1 − Pearson r)",
            function=_get_rdm_steps,
            supports_devices=True,
        ),
        SimilarityMetric(
            name="cka",
            label="unbiased linear CKA",
            phrase="by unbiased linear centred kernel alignment",
            function=_get_cka_steps,
            supports_devices=True,
        ),
    ],
)
