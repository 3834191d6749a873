"""Selection of a table's response columns, from the series that their titles form: `u0`, `u1` and so on."""

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names, normalize_name
from striate.benchmarks.recordings.regions import REGION_PATTERN
from striate.benchmarks.recordings.roles import Choice, RoleAssignments
from striate.model_zoo.utils.errors import StriateError

MAX_LISTED_SERIES = 8  # with more, the units have arbitrary names
LETTER_SUFFIX_PATTERN = re.compile(r"(?<=[\d_ .-])[A-Za-z]$|(?<=[a-z])[A-Z]$|(?<=[(\[])[A-Za-z](?=[)\]]$)")


def group_series(titles: Sequence[str]) -> dict[str, list[str]]:
    """Group titles that differ only in their numbers, their region or a last letter, by a pattern that matches them."""
    series = defaultdict(list)
    for title in titles:
        if len(title) == 1 and title.isalpha():
            pattern = "?"
        else:
            pattern = title if re.fullmatch(r"[Vv]\d+", title) else REGION_PATTERN.sub("*", title)
            pattern = re.sub(r"[\d*]+", "*", LETTER_SUFFIX_PATTERN.sub("*", pattern))
        series[pattern.casefold()].append(title)
    return series


def get_title_prefix(title: str) -> str:
    """Return the normalized part of a title before its first number: `unit` for `Unit_3`."""
    return normalize_name(re.sub(r"\d.*", "", title))


def format_title_range(titles: Sequence[str]) -> str:
    """Return the first and last of `titles` as a range, or the only title."""
    return titles[0] if len(titles) == 1 else f"'{titles[0]}' to '{titles[-1]}'"


def select_response_columns(titles: list[str], is_long: bool, roles: RoleAssignments, kind: str = "units") -> list[str]:
    """Return those of the numeric columns `titles` that hold responses.

    Args:
        titles: The numeric columns that have no other role.
        is_long: Each row has one response, because another column identifies the unit.
        roles: The state of this reading.
        kind: What the columns are, if there are several.
    """
    selected = roles.filter_by_role(titles, "response")
    if roles.options.variable in titles:
        selected = [str(roles.options.variable)]
        roles.usage.keywords.add("variable")
    if selected:
        roles.mark_applied(selected, "response")
        return selected
    if not titles:
        raise StriateError("The table has no numeric column that could hold responses. Name one with `variable`.")
    series = group_series(titles)
    if not is_long:
        if len(series) > 1 and not (roles.options.axes and len(series) > MAX_LISTED_SERIES):
            raise _make_series_error(series, roles, kind)
        return titles
    candidates = match_names(titles, aliases.RESPONSE) or titles
    if len(candidates) == 1:
        return candidates
    choices: list[Choice] = [({"variable": title}, "it holds the responses") for title in candidates[:8]]
    if len(series) == 1:
        choices.append(({"axes": "stimuli,repeats"}, "they are repeats"))
    raise roles.make_ambiguity_error("Several columns could hold the responses.", choices)


def _make_series_error(series: dict[str, list[str]], roles: RoleAssignments, kind: str) -> StriateError:
    # Units most likely form the longest series, and are numbered.
    ranked = sorted(series, key=lambda pattern: (len(series[pattern]), "*" in pattern), reverse=True)
    likely, doubtful = series[ranked[0]], series[ranked[-1]]
    choices: list[Choice] = [({"role": {_make_glob(ranked[-1], series): "ignore"}}, "they are something else")]
    if len(doubtful) == 1:
        choices.append(({"stimulus_column": doubtful[0]}, "they identify the images"))
    for pattern in ranked[:3]:
        meaning = f"the only responses are {format_title_range(series[pattern])}"
        choices.append(({"role": {_make_glob(pattern, series): "response"}}, meaning))
    if len(series) <= MAX_LISTED_SERIES:
        all_patterns = {_make_glob(pattern, series): "response" for pattern in series}
        choices.append(({"role": all_patterns}, f"all of them are {kind}"))
    else:
        choices.append(({"axes": "stimuli,units"}, f"all numeric columns are {kind}"))
    problem = (
        f"The numbers under {format_title_range(doubtful)} may or may not be responses, like those under "
        f"{format_title_range(likely)}."
    )
    return roles.make_ambiguity_error(problem, choices)


def _make_glob(pattern: str, series: dict[str, list[str]]) -> str:
    """Return a value for `role` that matches the titles of one series, and if possible no others."""
    titles = series[pattern]
    if len(titles) == 1 and "*" not in pattern:
        return titles[0].casefold()
    glob = pattern.replace("[", "[[]")
    other_titles = [title.casefold() for other in series if other != pattern for title in series[other]]
    is_too_wide = pattern == "*" or any(fnmatchcase(title, glob) for title in other_titles)
    return glob.replace("*", "[0-9]*", 1) if is_too_wide else glob
