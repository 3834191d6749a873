"""The figures of `striate reproduce divnorm`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from striate.benchmarks.presentation.style import COLORS, REFERENCE_COLOR, add_legend, create_subplots, get_line_style
from striate.reproductions.divnorm_analyses import SIMILARITY_BENCHMARKS, Effect, RunScores, get_grouping


def plot_learning_curves(logs: Mapping[str, Sequence[Mapping[str, float]]]) -> Figure:
    """Plot the validation accuracy and the training loss of each run. `logs` holds each run's metrics by epoch."""
    figure, (accuracy_axes, loss_axes) = create_subplots(2, 2, (4.2, 3), "AlexNet on CIFAR-100")
    for index, log in enumerate(logs.values()):
        epochs = [metrics["epoch"] for metrics in log]
        accuracies = [100 * metrics["validation_accuracy"] for metrics in log]
        losses = [metrics["loss"] for metrics in log]
        accuracy_axes.plot(epochs, accuracies, **get_line_style(index))
        loss_axes.plot(epochs, losses, **get_line_style(index))
    accuracy_axes.set(xlabel="epoch", ylabel="validation accuracy (%)")
    loss_axes.set(xlabel="epoch", ylabel="training loss")
    for axes in (accuracy_axes, loss_axes):
        axes.locator_params("x", integer=True)
    add_legend(figure, list(logs))
    return figure


def plot_scores_by_seed(effects: Mapping[str, Effect]) -> Figure:
    """Plot the raw score of each ReLU and DN seed, with a panel for each benchmark."""
    title = "AlexNets on Tiny ImageNet: raw scores, with a dot for each seed"
    figure, panels = create_subplots(len(effects), 4, (2.4, 2.4), title)
    for axes, (name, effect) in zip(panels, effects.items(), strict=True):
        for index, scores in enumerate((effect.relu, effect.divnorm)):
            jitter = np.linspace(-0.12, 0.12, len(scores))
            axes.plot(index + jitter, scores, "o", color=COLORS[index])
            axes.hlines(np.mean(scores), index - 0.3, index + 0.3, COLORS[index])
        axes.set_xticks([0, 1], ["ReLU", "DN"])
        axes.set(title=name, xlim=(-0.6, 1.6))
    return figure


def plot_grouping_by_run(scores_by_run: Mapping[str, RunScores]) -> Figure:
    """Plot each run's filter grouping before and after training, with a panel for each similarity measure."""
    title = "First-layer filters: similarity within groups − between groups, at initialization (grey) and trained"
    panel_size = (2.6, 0.3 * len(scores_by_run) + 0.4)
    figure, panels = create_subplots(len(SIMILARITY_BENCHMARKS), 4, panel_size, title, sharey=True)
    for axes, similarity in zip(panels, SIMILARITY_BENCHMARKS, strict=True):
        axes.axvline(0, color="black", linewidth=0.6)
        for row, (run_key, scores) in enumerate(scores_by_run.items()):
            initial = get_grouping(scores, similarity, trained=False)["difference"]
            final = get_grouping(scores, similarity)["difference"]
            axes.plot(
                [initial, final], [row, row], "s-", color=REFERENCE_COLOR, markevery=[0], markersize=5, linewidth=0.8
            )
            axes.plot(final, row, "o", color=COLORS[1 if "divnorm" in run_key else 0])
        axes.set(title=similarity.replace("_", " "))
    panels[0].set_yticks(range(len(scores_by_run)), list(scores_by_run))
    panels[0].invert_yaxis()
    return figure


def plot_corruption_effects(effects: Mapping[str, Effect]) -> Figure:
    """Plot DN − ReLU with its 95% CI, with a row for each corruption."""
    title = "Regenerated corruptions of Tiny ImageNet: DN − ReLU, with 95% CIs over seeds"
    figure, (axes,) = create_subplots(1, 1, (7, 0.22 * len(effects) + 0.4), title)
    axes.axvline(0, color="black", linewidth=0.6)
    for row, effect in enumerate(effects.values()):
        axes.plot(effect.difference, row, "o", color=COLORS[1])
        axes.plot(effect.interval, [row, row], color=COLORS[1])
    axes.set_yticks(range(len(effects)), [name.replace("_", " ") for name in effects])
    axes.set(xlabel="difference in the drop from clean accuracy (points); below 0, DN helps", ylim=(len(effects), -1))
    return figure
