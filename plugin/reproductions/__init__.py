"""Reproductions of the papers' experiments, with the results tabulated beside the published ones."""

from types import ModuleType

from striate.model_zoo.utils.errors import make_unknown_name_error

PAPERS = ("complex-cells", "divnorm")


def import_study(paper: str) -> ModuleType:
    """Return the module for `paper`. Its `reproduce` runs the experiments, and its `tables` tabulates their results."""
    if paper == "complex-cells":
        from striate.reproductions import complex_cells

        return complex_cells
    if paper == "divnorm":
        from striate.reproductions import divnorm

        return divnorm
    raise make_unknown_name_error("paper", paper, PAPERS)
