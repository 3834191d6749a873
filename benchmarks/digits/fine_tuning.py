"""Fine-tuning on a few labelled digits. The hyperparameters are fixed, so that no validation labels are needed."""

import math

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.digits.features import compute_normalization, extract_features, preprocess_digits
from striate.model_zoo.datasets.labelled import LabelledImages
from striate.model_zoo.utils.progress import track_progress, track_stage

BATCH_SIZE = 100
NORMALIZATION_SAMPLE_SIZE = 1000
NETWORK_LEARNING_RATE = 0.003  # as in Bergstra & Bengio (2009)
READOUT_LEARNING_RATE = 2.0  # for features of unit mean squared norm
MOMENTUM = 0.9
MAX_GRADIENT_NORM = 1.0  # below the readout; it keeps deep networks from diverging at the same learning rate


def compute_step_count(label_count: int) -> int:
    """Return the number of optimizer steps for a training set of `label_count` digits."""
    return 190 + label_count // 10


def count_training_passes(label_count: int) -> int:
    """Return the cost of training on `label_count` digits, in forward passes of one digit. A backward pass is two."""
    return 3 * compute_step_count(label_count) * min(label_count, BATCH_SIZE)


def fine_tune_and_predict(runner: ModelRunner, layer: str, examples: LabelledImages, test_digits: Tensor) -> Tensor:
    """Fine-tune the network up to `layer` on `examples`, and return the class index of each of `test_digits`.

    The original weights are restored on return. The network stays in evaluation mode, so a batch norm keeps its
    running statistics, which ten digits could not estimate.
    """
    sample = examples.pixels[:NORMALIZATION_SAMPLE_SIZE]
    training_pass_count = count_training_passes(len(examples))
    pass_count = len(sample) + training_pass_count + len(test_digits)
    with track_stage(len(sample) / pass_count):
        mean, scale = compute_normalization(extract_features(runner, layer, sample))
    mean = mean.to(runner.device)
    with runner.inference_context():
        with track_stage(training_pass_count / pass_count):
            weight, bias = _train_with_readout(runner, layer, examples, mean, scale)
        # Folding the normalization into the readout avoids storing the test features.
        readout = scale * weight
        offset = (bias - mean @ readout).cpu()
        with track_stage(len(test_digits) / pass_count):
            logits = extract_features(runner, layer, test_digits, readout) + offset
    return logits.argmax(1)


@torch.enable_grad()
def _train_with_readout(
    runner: ModelRunner, layer: str, examples: LabelledImages, mean: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    """Train the network in place, inside its `inference_context`, with a zero-initialized linear readout.

    Returns:
        The readout's (features, classes) weight and (classes,) bias, for (features − `mean`) × `scale`.
    """
    device = runner.device
    class_count = len(examples.classes)
    step_count = compute_step_count(len(examples))
    weight = torch.zeros(len(mean), class_count, device=device, requires_grad=True)
    bias = torch.zeros(class_count, device=device, requires_grad=True)
    network_parameters = [parameter.requires_grad_() for parameter in runner.model.module.parameters()]
    parameter_groups = [
        {"params": [weight, bias], "lr": READOUT_LEARNING_RATE},
        {"params": network_parameters, "lr": NETWORK_LEARNING_RATE},
    ]
    optimizer = torch.optim.SGD(parameter_groups, momentum=MOMENTUM)
    scheduler = LambdaLR(optimizer, lambda step: (1 + math.cos(math.pi * step / step_count)) / 2)
    generator = Generator().manual_seed(0)
    outputs: list[Tensor] = []
    with runner.attach_hooks([runner.get_layer(layer)], lambda _, activations: outputs.append(activations)) as forward:
        for _ in track_progress(range(step_count), f"Fine-tuning on {len(examples)} labels"):
            batch_indices = torch.randperm(len(examples), generator=generator)[:BATCH_SIZE]
            optimizer.zero_grad()
            for indices in batch_indices.split(runner.batch_size):  # gradient accumulation
                forward(preprocess_digits(runner, examples.pixels[indices]))
                features = outputs.pop().reshape(len(indices), -1).float()
                logits = (features - mean) @ weight * scale + bias
                loss = functional.cross_entropy(logits, examples.labels[indices].to(device), reduction="sum")
                (loss / len(batch_indices)).backward()
            nn.utils.clip_grad_norm_(network_parameters, MAX_GRADIENT_NORM)
            optimizer.step()
            scheduler.step()
    return weight.detach(), bias.detach()
