"""The overview of a report: one score for each model and benchmark."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.results import LayerChoice, Result
from striate.benchmarks.tuning.unit_counts import list_unit_count_notes, mark_score
from striate.reporting.grouping import group_results
from striate.scoring.labels import compute_protocol_key

PIXEL_BASELINE_LABEL = "Pixel baseline"


def split_exploratory_results(results: Sequence[Result]) -> tuple[list[Result], list[Result]]:
    """Return the main and the exploratory results, in order.

    A result at an explicit layer is exploratory if the model has other layers on that protocol. One at a layer that
    seeds share is exploratory only if the model also has a result at its own default layer.
    """
    exploratory_ids = set()
    for group in group_results(results, lambda result: (result.model, result.protocol)):
        if len({(result.layer, result.layer_choice) for result in group}) == 1:
            continue
        explicit_results = [result for result in group if result.layer_choice == LayerChoice.GIVEN]
        if len(explicit_results) == len(group):
            explicit_results = [result for result in group if not result.provenance.get("layer_chosen_on")]
        exploratory_ids |= set(map(id, explicit_results))
    main_results = [result for result in results if id(result) not in exploratory_ids]
    return main_results, [result for result in results if id(result) in exploratory_ids]


def build_overview_table(results: Sequence[Result], baseline_scores: Mapping[str, float]) -> Table:
    """Return the scores of `results` as benchmarks × models, or transposed if that has fewer columns.

    The stored untrained control and the pixel baseline follow the models.

    Args:
        results: The main results.
        baseline_scores: The scores of the pixel baseline, by protocol key.
    """
    scores: dict[tuple[str, str], object] = {}
    controls_by_label = defaultdict(set)
    result_counts = Counter((result.protocol, result.model) for result in results)
    for result in results:
        label = result.protocol if result_counts[result.protocol, result.model] == 1 else result.variant
        scores[label, result.model] = mark_score(result)
        controls_by_label[label].add(result.untrained)
        if (baseline_score := baseline_scores.get(compute_protocol_key(result))) is not None:
            scores[label, PIXEL_BASELINE_LABEL] = baseline_score
    for label, (control, *other_controls) in controls_by_label.items():
        if control and not other_controls:  # it has the input size and field of view of every model
            scores[label, control.label] = control.score
    benchmarks = list(dict.fromkeys(benchmark for benchmark, _ in scores))
    models = sorted(dict.fromkeys(model for _, model in scores), key=lambda model: model == PIXEL_BASELINE_LABEL)

    title = "Scores, normalized by the noise ceiling where there is one"
    notes = list_unit_count_notes(results)
    if len(models) > max(len(benchmarks), 5):
        rows = [[model, *(scores.get((benchmark, model)) for benchmark in benchmarks)] for model in models]
        return Table(title, ["Model", *benchmarks], rows, notes)
    rows = [[benchmark, *(scores.get((benchmark, model)) for model in models)] for benchmark in benchmarks]
    return Table(title, ["Benchmark", *models], rows, notes)
