"""Selection of the variables that hold responses, among all those of a file."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.axes import get_axis_role
from striate.benchmarks.recordings.column_aliases import contains_word, match_names, normalize_name, split_words
from striate.benchmarks.recordings.readers.variables import Array, is_numeric_array
from striate.benchmarks.recordings.regions import REGION_PATTERN
from striate.benchmarks.recordings.roles import AmbiguousInputError, Choice, RoleAssignments
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error

NON_RESPONSE_TITLES = frozenset((*aliases.LABEL, *aliases.SESSION, *aliases.SPLIT, *aliases.TIME_END, *aliases.TRIAL))
NUMBERED_SUBJECT_PATTERN = re.compile(r"(?<![a-z])(s|sub)[-_]?\d", re.IGNORECASE)
MAX_CHOICES = 12
MAX_NARROW_WIDTH = 2


def find_user_variables(names: Sequence[str], roles: RoleAssignments) -> list[str]:
    """Return the variables that `variable` or `role` selects as responses."""
    variable = roles.options.variable
    if not variable:
        selected = roles.filter_by_role(names, "response")
    else:
        selected = [variable] if variable in names else [name for name in names if name.endswith(f"/{variable}")]
        if not selected:
            raise make_unknown_name_error("variable", variable, names)
        if len(selected) > 1:
            raise make_variable_error(selected, {}, roles)
        roles.usage.keywords.add("variable")
    roles.mark_applied(selected, "response")
    return selected


def list_candidates(arrays: Mapping[str, Array], roles: RoleAssignments) -> list[str]:
    """List the numeric arrays whose names do not give them another role."""
    numeric = [name for name, array in arrays.items() if is_numeric_array(array) and math.prod(array.shape) > 1]
    excluded_titles = NON_RESPONSE_TITLES.union(map(normalize_name, roles.options.image_columns))
    candidates = []
    for name in roles.list_unassigned(numeric):
        is_labelled_vector = normalize_name(name) in excluded_titles or get_axis_role(name)
        is_numbered_part = len(arrays[name].shape) > 1 and normalize_name(name) in (*aliases.SUBJECT, *aliases.SESSION)
        if not is_labelled_vector or is_numbered_part:
            candidates.append(name)
    return candidates or (numeric if len(arrays) == 1 else [])


def select_variable(arrays: Mapping[str, Array], row_count: int, roles: RoleAssignments) -> str:
    """Return the one variable that holds the responses, which should have an axis of length `row_count`."""
    user_variables = find_user_variables(list(arrays), roles)
    if user_variables:
        return user_variables[0]
    candidates = list_candidates(arrays, roles)
    candidates = [name for name in candidates if row_count in arrays[name].shape] or candidates
    titled = match_names(candidates, aliases.RESPONSE)
    if len(titled) == 1:
        return titled[0]
    # A vector beside a wide matrix describes its rows. Beside a narrow one, such as eye positions, it may be a unit.
    widths = {name: math.prod(arrays[name].shape) / row_count for name in candidates}
    is_any_wide = any(width > MAX_NARROW_WIDTH for width in widths.values())
    matrices = [name for name in candidates if widths[name] > 1] if is_any_wide else candidates
    candidates = list(dict.fromkeys([*matrices, *titled])) or candidates
    if not candidates:
        raise StriateError(f"No numeric array could hold the responses. The variables are: {', '.join(arrays)}.")
    if len(candidates) > 1:
        raise make_variable_error(candidates, arrays, roles)
    return candidates[0]


def make_variable_error(
    names: Sequence[str], arrays: Mapping[str, Array], roles: RoleAssignments
) -> AmbiguousInputError:
    """Return the error that asks which of `names` to read."""
    choices: list[Choice] = []
    for name in names[:MAX_CHOICES]:
        choices.append(({"variable": name}, f"its shape is {arrays[name].shape}" if name in arrays else "read it"))
    prefix_length, suffix_length = _measure_common_ends(names)
    prefix, suffix = names[0][:prefix_length], names[0][len(names[0]) - suffix_length :]
    patterns = [f"{prefix}*{suffix}"] if len(prefix + suffix) > 1 else names[:MAX_CHOICES]
    choices.append(({"role": dict.fromkeys(patterns, "response")}, "each is a subject or a session"))
    return roles.make_ambiguity_error("Several variables could hold the data.", choices)


def group_similar_names(names: Iterable[str]) -> list[list[str]]:
    """Group names that differ only in their numbers or their parent group. Regions such as V1 and V4 stay apart."""
    groups = defaultdict(list)
    for name in names:
        regions = tuple(REGION_PATTERN.findall(name))
        groups[re.sub(r"\d+", "0", name.rpartition("/")[2]), regions].append(name)
    return list(groups.values())


def refers_to_subjects(name: str) -> bool:
    """Return whether a variable's name refers to subjects or sessions, as `monkeyA/rates` and `rates_s1` do."""
    return contains_word(name, aliases.SUBJECT_WORDS | aliases.SESSION_WORDS) or bool(
        NUMBERED_SUBJECT_PATTERN.search(name)
    )


def list_foreign_variables(names: Iterable[str], selected: str, siblings: Sequence[str]) -> list[str]:
    """List those of `names` that belong to one of the `siblings` of `selected`, as `images_2` belongs to `rates_2`."""
    word_lists = {name: split_words(name) for name in {selected, *siblings}}
    if len(word_lists) < 2:
        return []
    prefix_length, suffix_length = _measure_common_ends(list(word_lists.values()))
    signatures = {name: words[prefix_length : len(words) - suffix_length] for name, words in word_lists.items()}
    foreign = []
    for name in names:
        text = f" {' '.join(split_words(name))} "
        owners = [owner for owner, words in signatures.items() if words and f" {' '.join(words)} " in text]
        if name != selected and (name in siblings or (owners and selected not in owners)):
            foreign.append(name)
    return foreign


def _measure_common_ends(sequences: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Return the lengths of the prefix and of the suffix that all `sequences` share, without overlap."""

    def measure_prefix(rests: list[Sequence[str]]) -> int:
        is_shared = (len(set(items)) == 1 for items in zip(*rests, strict=False))
        return sum(itertools.takewhile(bool, is_shared))

    prefix_length = measure_prefix(list(sequences))
    return prefix_length, measure_prefix([sequence[prefix_length:][::-1] for sequence in sequences])
