"""A family, a metric and a source of models, as another package would add them."""

import numpy as np
import torch
from PIL import Image

import striate
from striate.benchmarks.base import Benchmark, Family, Option, Presenter, WithoutCeiling
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics import RegressionMetric
from striate.benchmarks.presentation.tables import Table
from striate.model_zoo.sources.base import ModelSource


class FlashExperiment(WithoutCeiling):
    """Measures the mean activation for one uniform image."""

    def __init__(self, grey):
        self.grey = grey

    def measure(self, source, layer):
        image = Image.new("L", (8, 8), self.grey)
        batches = []
        source.record([lambda: image], [layer or "logits"], lambda _, activations: batches.append(activations))
        response = float(batches[0].mean())
        interval = response - 0.1, response + 0.1
        notes = Note("The flash was simulated."), Note("Try --grey.", in_methods=False)
        return Measurement(layer=layer, score=response, raw=response, error=0.05, interval=interval, notes=notes)


class FlashPresenter(Presenter):
    heading = "Responses to flashes"
    bibtex = "@misc{flashes,\n  title = {Flashes}\n}"

    def describe_protocol(self, result):
        return f"is the mean response to a flash of level {result.provenance['settings']['grey']}."

    def build_tables(self, result):
        return [Table("", ["twice the response"], [[2 * result.raw]])]


class FlashFamily(Family):
    name = "flashes"
    presenter = FlashPresenter()
    options = (Option("grey", int, "LEVEL", "The flash's grey level."),)

    def list_benchmarks(self):
        benchmark = Benchmark(
            id="Flash-mean",
            family=self.name,
            method="a flash",
            loader=FlashExperiment,
            settings={"grey": 255},
            score_formula="mean response",
            citations=("flashes",),
            options=("grey",),
        )
        return [benchmark]


def predict_by_nearest_neighbour(kernel, responses, splits, _fitted):
    """Predict each test stimulus's responses as those of the nearest training stimulus."""
    gram_matrix = kernel.matrix()
    similarities = 2 * gram_matrix - gram_matrix.diagonal()  # −distance², up to a constant in each row
    predictions = []
    for split in splits:
        nearest_indices = similarities[np.ix_(split.test, split.train)].argmax(1)
        predictions.append(responses[split.train][nearest_indices])
    return predictions


class PoolSource(ModelSource):
    """The models pool:N, which average their input down to N × N pixels."""

    name = "pool"
    bibtex = "@misc{pooling,\n  title = {Pooling}\n}"

    def load(self, name):
        pool = torch.nn.AdaptiveAvgPool2d(int(self.strip_prefix(name)))
        return striate.Model(pool, striate.Preprocessing(32, (0.0,), (1.0,)), field_of_view=2, name=name)

    def get_citations(self, name):
        return ["pooling"]


FAMILY = FlashFamily()
SOURCE = PoolSource()
METRIC = RegressionMetric(
    name="nearest", label="1-NN", phrase="by the nearest neighbour", function=predict_by_nearest_neighbour
)
