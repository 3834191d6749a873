"""The bridge to Brain-Score: adapters for models and benchmarks in both directions, and leaderboard submissions."""

import warnings

# Importing Brain-Score emits this warning, and any module of this package may be the first to import it.
warnings.filterwarnings("ignore", "xarray subclass", FutureWarning, module="brainscore")
