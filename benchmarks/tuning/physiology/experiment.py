"""The physiology benchmarks: the median of one index over a layer's units."""

import numpy as np

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.base import WithoutCeiling
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics.bootstrap import DRAW_COUNT, compute_confidence_interval
from striate.benchmarks.tuning.details import PhysiologyDetails
from striate.benchmarks.tuning.physiology.indices import INDICES, QUANTIZATION_NOTE
from striate.benchmarks.tuning.physiology.session import start_shared_session
from striate.model_zoo.utils.errors import IncompatibleModelError

MIN_UNIT_COUNT = 3  # for a median with a bootstrap interval


def estimate_median(values: np.ndarray) -> tuple[float, float]:
    """Return the median of the (units,) `values`, and its standard error from a seeded bootstrap over units."""
    samples = np.random.default_rng(0).choice(values, (DRAW_COUNT, len(values)))
    return float(np.median(values)), float(np.median(samples, axis=1).std(ddof=1))


class MedianIndexExperiment(WithoutCeiling):
    """The median of the index `index_name` over the units for which it is defined."""

    def __init__(self, index_name: str) -> None:
        self.index_name = index_name

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the median, with a bootstrap interval over units."""
        session = start_shared_session(source, str(layer))
        all_values = session.run_experiment(INDICES[self.index_name].experiment)[self.index_name].values
        values = all_values[np.isfinite(all_values)]
        if len(values) < MIN_UNIT_COUNT:
            raise IncompatibleModelError(
                f"{self.index_name} is defined for {len(values)} of the {len(all_values)} responsive units of {layer}, "
                f"and a median requires {MIN_UNIT_COUNT}. `striate tuning` gives each unit's curves and indices."
            )
        median, error = estimate_median(values)
        details = PhysiologyDetails(
            index=self.index_name,
            quartiles=np.percentile(values, [25, 75]).tolist(),
            units=len(values),
            undefined_units=len(all_values) - len(values),
            unresponsive_units=len(session.blank_activations) - len(all_values),
        )
        notes = []
        if details["undefined_units"]:
            scope = f"{len(values)} of {len(all_values)} responsive units"
            notes.append(Note(f"The median is over the {scope} for which {self.index_name} is defined."))
        if session.recorder.is_quantized:
            notes.append(Note(QUANTIZATION_NOTE))
        return Measurement(
            layer=layer,
            score=median,
            raw=median,
            error=error,
            interval=compute_confidence_interval(median, error),
            details=dict(details),
            notes=tuple(notes),
        )
