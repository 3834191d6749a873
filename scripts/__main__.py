"""The command line of `python -m scripts`."""

import typer

from scripts import (
    ablations,
    benchmark_sensitivity,
    divnorm_behavior,
    divnorm_physiology,
    flagship_controls,
    flagships,
    manual_tables,
    references,
    resolution,
    result_tables,
    select_v1_cells,
    training_photographs,
    zoo,
)

app = typer.Typer(add_completion=False)
app.command("weights")(zoo.add_weights)
app.command("maps")(zoo.update_layer_maps)
app.command("results")(result_tables.update_results)
app.command("reproduction")(result_tables.update_reproduction)
app.command("tables")(manual_tables.update_tables)
app.command("references")(references.update_references)
app.command("families")(result_tables.update_family_table)
app.command("worth")(benchmark_sensitivity.update_sensitivity)
app.command("population")(select_v1_cells.print_selected_cells)
app.command("photographs")(training_photographs.write_photographs)
app.command("flagships")(flagships.update_comparisons)
app.command("flagship-controls")(flagship_controls.update_control_comparisons)
app.command("resolution")(resolution.update_resolution_table)
app.command("ingredients")(ablations.update_front_end_ablations)
app.command("cells")(ablations.update_cell_ablations)
app.command("divnorm-behavior")(divnorm_behavior.update_behavior_table)
app.command("divnorm-physiology")(divnorm_physiology.update_physiology)

if __name__ == "__main__":
    app()
