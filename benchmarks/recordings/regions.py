"""Selection of the units, sessions or subjects that belong to the requested region."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names, normalize_name
from striate.benchmarks.recordings.columns import Columns, factorize_keys, format_key
from striate.benchmarks.recordings.roles import Choice, RoleAssignments

ALL_REGIONS = ("all",)
KNOWN_REGIONS = (
    *(r"h?[Vv][1-8](?:[ABdv](?![a-z]))?(?!\d)", r"[acphmACP]?IT(?![A-Z])", r"VIS[a-z]{1,3}"),
    r"(?:it|TEO|TE|MT|MST|LGN|LOC|FFA|PPA|EBA|OFA|OPA|RSC|EVC|LIP|FEF|PFC|CA1|CA3)(?![A-Za-z])",
)
REGION_PATTERN = re.compile(rf"(?<![A-Za-z])(?:{'|'.join(KNOWN_REGIONS)})")
COUNTER_PATTERN = re.compile(r"(?<![A-Za-z])[Vv](?:0|9|\d\d)")  # v10 is a voxel or a version, and no region
MASK_VALUES = {"0": False, "false": False, "1": True, "true": True}


def select_region(
    labels: Columns, other_columns: Columns, unit_count: int, roles: RoleAssignments, kind: str = "units"
) -> np.ndarray:
    """Return a mask of the units in the requested region.

    Args:
        labels: The units' labels. Regions that are found in `other_columns` are added under "region".
        other_columns: Everything else that is known about the units, including their names.
        unit_count: The length of each column.
        roles: The state of this reading.
        kind: What errors call the units.
    """
    titled = roles.filter_by_role(labels, "region") or match_names(roles.list_unassigned(labels), aliases.REGION)
    if roles.options.region_labels == ALL_REGIONS:
        roles.mark_applied(titled, "region")
        return np.ones(unit_count, dtype=bool)
    if titled:
        targets = _get_targets(roles)
        name = next((name for name in titled if targets <= set(np.char.lower(labels[name]))), titled[0])
        roles.record_role(name, "region")
        return _match_labels(f"'{name}'", labels[name], roles, kind)
    candidates = _find_implicit_regions(other_columns | labels, roles)
    if not candidates:
        return np.ones(unit_count, dtype=bool)
    (name, regions), *other_candidates = candidates.items()
    for other_name, other_regions in other_candidates:
        if not np.array_equal(np.char.lower(regions), np.char.lower(other_regions)):
            problem = f"Both '{name}' and '{other_name}' name regions, and they disagree."
            raise roles.make_role_error(other_name, problem, ["region", "ignore"])
    is_doubtful = _may_be_counters(regions) or "" in regions
    is_selected = _match_labels(f"'{name}'", regions, roles, kind, needs_confirmation=is_doubtful)
    if not is_selected.all():
        labels["region"] = regions
        roles.remarks.append(f"The units' regions were read from '{name}'.")
    return is_selected


def select_sources_by_region(names: Sequence[str], roles: RoleAssignments, kind: str) -> np.ndarray:
    """Return a mask of the sessions or subjects to use. Names that state different regions require `region_labels`."""
    regions = extract_regions(np.array(names, dtype=object), roles)
    if roles.options.region_labels == ALL_REGIONS or len(set(np.char.lower(regions)) - {""}) < 2:
        return np.ones(len(names), dtype=bool)
    return _match_labels(f"the list of {kind}", regions, roles, kind, needs_confirmation=True)


def extract_regions(values: np.ndarray, roles: RoleAssignments) -> np.ndarray:
    """Return the region that each value mentions, as `unit0_V4` does, or "" where it mentions none."""
    codes, texts = factorize_keys(values)
    if any(COUNTER_PATTERN.search(text) for text in texts):
        return np.full(len(values), "")
    targets = _get_targets(roles)
    alternatives = "|".join(map(re.escape, sorted(targets, key=len, reverse=True)))
    target_pattern = re.compile(rf"(?<![a-z])(?:{alternatives})(?![a-z])(?!(?<=\d)\d)", re.IGNORECASE)
    regions = []
    for text in texts:
        match = target_pattern.search(text) or REGION_PATTERN.search(text)
        regions.append(match[0] if match else "")
    if not targets & {region.casefold() for region in regions}:
        # Unless the requested region occurs too, `v2` is more likely a version and `it` a word.
        regions = ["" if region.islower() else region for region in regions]
    return np.array(regions, dtype=str)[codes]


def _get_targets(roles: RoleAssignments) -> set[str]:
    return {label.strip().casefold() for label in roles.options.region_labels or [roles.options.region]}


def _find_implicit_regions(columns: Columns, roles: RoleAssignments) -> Columns:
    """Return each unit's region according to every column that mentions regions, in its values or as a mask."""
    candidates = {}
    masks = {}
    for name, values in columns.items():
        if roles.get_user_role(name) == "ignore" or normalize_name(name) in aliases.SUBJECT:
            continue
        codes, texts = factorize_keys(values)
        title_region = extract_regions(np.array([name.rpartition("/")[2]]), roles)[0]
        if title_region and all(text.lower() in MASK_VALUES for text in texts):
            masks[title_region] = np.array([MASK_VALUES[text.lower()] for text in texts])[codes]
        elif values.dtype.kind not in "buif":
            regions = extract_regions(values, roles)
            are_numbered_names = len(texts) == len(values) > 1 and all(re.fullmatch(r"[Vv]\d", text) for text in texts)
            if (regions != "").any() and not are_numbered_names:
                candidates[name] = regions
    if masks:
        targets = _get_targets(roles)
        regions = np.full(len(next(iter(masks.values()))), "other", dtype=object)
        for region in sorted(masks, key=lambda region: region.casefold() in targets):  # masks may overlap
            regions[masks[region]] = region
        candidates[", ".join(masks)] = regions.astype(str)
    return candidates


def _may_be_counters(regions: np.ndarray) -> bool:
    """Return whether the regions are v1, v2, v3 and so on, which may number voxels."""
    return {"v1", "v2", "v3"} <= set(regions.tolist())


def _match_labels(
    source_name: str, regions: np.ndarray, roles: RoleAssignments, kind: str, needs_confirmation: bool = False
) -> np.ndarray:
    """Return a mask of the `regions` that stand for the requested one, or ask which of them do."""
    options = roles.options
    roles.usage.keywords.add("region_labels")
    counts = Counter(regions.tolist())
    related = [label for label in counts if options.region.casefold() in label.casefold()]
    targets = _get_targets(roles)
    are_present = targets <= {label.casefold() for label in counts}
    if are_present and (options.region_labels or (len(related) == 1 and not needs_confirmation)):
        return np.isin(np.char.lower(regions), list(targets))
    selections = [related] if len(related) > 1 else []
    selections += [[label] for label in (related or list(counts))[:6] if label]
    choices: list[Choice] = [
        ({"region_labels": ",".join(selection)}, f"only these {kind} are in {options.region}")
        for selection in selections
    ]
    choices.append(({"region_labels": "all"}, f"all {kind} are in {options.region}"))
    listing = ", ".join(f"{format_key(label) or 'none'} ({total})" for label, total in list(counts.items())[:20])
    problem = f"Cannot tell which {kind} are in {options.region}: {source_name} has {listing}."
    raise roles.make_ambiguity_error(problem, choices)
