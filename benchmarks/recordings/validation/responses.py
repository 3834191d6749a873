"""The validation step that all responses pass through after reading."""

from dataclasses import replace

from striate.benchmarks.recordings.pivot import TrialArray
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.benchmarks.recordings.validation.alignment import FeatureLoader
from striate.benchmarks.recordings.validation.missing_values import check_no_markers, check_no_padding, mask_markers
from striate.benchmarks.recordings.validation.unit_identity import check_unit_identity


def validate_responses(array: TrialArray, load_features: FeatureLoader, roles: RoleAssignments) -> TrialArray:
    """Return `array` with NaN for the user's missing-value markers, or refuse values that contradict its reading."""
    array = replace(array, trials=mask_markers(array.trials, roles))
    check_no_markers(array.trials, roles)
    check_no_padding(array.trials, roles)
    check_unit_identity(array, load_features, roles)
    return array
