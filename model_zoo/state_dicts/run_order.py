"""The order of a training run's checkpoints, parsed from their paths."""

import itertools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import log_status

# The names of each unit of progress, from the finest unit to the coarsest.
UNIT_PATTERNS = {
    "step": "(?:global)?steps?|updates?",
    "iteration": "iterations?|iters?|itr|it",
    "batch": "batch(?:es)?|ba",
    "epoch": "epochs?|ep|e",
}
NUMBER_PATTERN = r"\d+(?:,\d{3})*(?:\.\d+)?(?:e\+?\d+|[km](?![a-z]))?"
# Underscores separate thousands in step_1_000 and step_12_500, but not in step_100_853.
GROUPED_DIGITS_PATTERN = r"(?:(?<=step[_=-])|(?<=step)|(?<=iter[_=-]))\d{1,3}(?:_\d\d0)+(?![\d.a-z])"
# By precedence: in 10epochs_0.93 the attached number is the count, and in run_3_epoch_10 the following one.
COUNTER_TEMPLATES = (
    "{unit}=?{number}",
    "{start}{number}{unit}",
    "{unit}[-_ :./]{number}",
    "{start}{number}[-_ ]{unit}",
)
MULTIPLIERS = {"k": 10**3, "m": 10**6}
INITIAL_TOKENS = {"init", "initial", "initialization", "initialisation", "untrained"}
ALIAS_TOKENS = {"last", "latest", "best", "final"}
# A number that is attached to any other token is part of a name, as in resnet18.
GENERIC_TOKENS = {"", "checkpoint", "chk", "chkpt", "ckpt", "cp", "model", "net", "snapshot", "state", "weights"}
METRIC_TOKENS = {"acc", "accuracy", "auc", "err", "error", "loss", "lr", "score", "top", "val"}
RUN_ID_TOKENS = {"bs", "depth", "fold", "rank", "run", "seed", "size", "trial", "version", "wd", "width"}
INDEX_UNIT = "checkpoint"
FIX = "Narrow `weights` with a pattern, name the files step100.pt and so on, or pass each model as MODEL+FILE."


class _Number(NamedTuple):
    """A number in a path.

    Attributes:
        label: The alphabetic token before it, which may be empty.
        separator: The character between `label` and the number, if any.
        text: The number as it is written.
        occurrence: The count of earlier numbers in the path that have the same `label`.
    """

    label: str
    separator: str
    text: str
    occurrence: int


@dataclass(frozen=True)
class _ParsedPath:
    """The numbers and alphabetic tokens in a checkpoint's path."""

    path: Path
    counters: dict[str, float]  # by unit
    other_numbers: frozenset[_Number]
    tokens: frozenset[str]


def sort_run(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` in the order of training. Those with no step, such as last.ckpt, are reported and omitted."""
    if len(paths) == 1:
        return list(paths)
    _, steps = _parse_steps(paths)
    omitted = [path for path in paths if path not in steps]
    if omitted:
        log_status(f"Left out of the run, because the name gives no step of its own: {_format_names(omitted)}.")
    return sorted(steps, key=steps.__getitem__)


def parse_steps(paths: Sequence[Path]) -> tuple[str, list[int]]:
    """Return the unit that the names of a sorted run count, and the count of each of `paths`."""
    unit, steps = _parse_steps(paths)
    if any(step != int(step) for step in steps.values()):
        return INDEX_UNIT, list(range(1, len(paths) + 1))
    return unit, [int(steps[path]) for path in paths]


def _parse_steps(paths: Sequence[Path]) -> tuple[str, dict[Path, float]]:
    """Return the unit of progress, and the step of each path that has one.

    Raises:
        StriateError: If the names allow more than one order, or belong to more than one run.
    """
    root = os.path.commonpath([path.absolute().parent for path in paths])
    parsed_paths = [_parse_path(path, root) for path in paths]
    if any(parsed.counters for parsed in parsed_paths):
        unit, steps = _read_counters(parsed_paths)
    else:
        unit, steps = "number in the file's name", _read_unlabelled_numbers(parsed_paths)
    if not steps:
        raise _make_order_error(paths, "no name has a step or an epoch")
    _check_single_run([parsed for parsed in parsed_paths if parsed.path in steps])

    initial_step = min(0, min(steps.values()) - 1)  # epoch 0 is saved after an epoch of training
    for parsed in parsed_paths:
        if parsed.tokens & INITIAL_TOKENS and not parsed.tokens & ALIAS_TOKENS:
            steps.setdefault(parsed.path, initial_step)
    _check_distinct(steps)
    return unit, steps


def _parse_path(path: Path, root: str) -> _ParsedPath:
    """Parse the part of `path` below the directory `root`, without its suffixes and #KEY."""
    relative_path = path.absolute().relative_to(root).as_posix()
    text = re.sub(r"(\.[a-zA-Z]+)*(#[^/#]*)?$", "", relative_path)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower()
    text = re.sub(GROUPED_DIGITS_PATTERN, lambda match: match[0].replace("_", ""), text)
    counters = {}
    for template in COUNTER_TEMPLATES:
        for unit, unit_pattern in UNIT_PATTERNS.items():
            pattern = template.format(
                unit=rf"(?<![a-z])(?<![\d](?=e[-+]?\d))(?:{unit_pattern})(?![a-z])",  # not the e of 1e-3
                number=rf"(?P<number>{NUMBER_PATTERN})",
                start=r"(?<![a-z\d.])",
            )
            match = _find_last(pattern, text)
            if match and unit not in counters:
                counters[unit] = _parse_number(match["number"])
                text = f"{text[: match.start()]}/{text[match.end() :]}"
    numbers: list[_Number] = []
    for label, separator, digits in re.findall(rf"([a-z]*)([-_=:. ]?)({NUMBER_PATTERN}(?:e-\d+)?)", text):
        occurrence = sum(number.label == label for number in numbers)
        numbers.append(_Number(label, separator, digits, occurrence))
    return _ParsedPath(path, counters, frozenset(numbers), frozenset(re.findall("[a-z]+", text)))


def _find_last(pattern: str, text: str) -> re.Match[str] | None:
    matches = list(re.finditer(pattern, text))
    return matches[-1] if matches else None


def _parse_number(text: str) -> float:
    value = float(text.rstrip("km").replace(",", "")) * MULTIPLIERS.get(text[-1], 1)
    return int(value) if value.is_integer() else value


def _read_counters(parsed_paths: Sequence[_ParsedPath]) -> tuple[str, dict[Path, float]]:
    """Return the finest unit that increases throughout the run, and the count of each path that has one."""
    counted = [parsed for parsed in parsed_paths if parsed.counters]
    units = [unit for unit in UNIT_PATTERNS if all(unit in parsed.counters for parsed in counted)]
    shared_numbers = frozenset.intersection(*(parsed.other_numbers for parsed in counted))
    unlabelled = [
        parsed
        for parsed in parsed_paths
        if not parsed.counters and not parsed.tokens & ALIAS_TOKENS and _list_counts(parsed, shared_numbers)
    ]
    if unlabelled or not units:
        paths = [parsed.path for parsed in (*unlabelled, *counted)]
        raise _make_order_error(paths, "their names do not count in the same unit")

    def get_position(parsed: _ParsedPath) -> tuple[float, ...]:
        return tuple(parsed.counters[unit] for unit in reversed(units))

    # best_epoch3.pt is a copy of epoch3.pt.
    regular_positions = {get_position(parsed) for parsed in counted if not parsed.tokens & ALIAS_TOKENS}
    counted = [
        parsed for parsed in counted if not (parsed.tokens & ALIAS_TOKENS and get_position(parsed) in regular_positions)
    ]
    _check_distinct({parsed.path: get_position(parsed) for parsed in counted})
    counted.sort(key=get_position)
    for unit in units:
        counts = [parsed.counters[unit] for parsed in counted]
        if counts == sorted(set(counts)):
            return unit, {parsed.path: parsed.counters[unit] for parsed in counted}
    # The finer counter restarts in each epoch.
    return INDEX_UNIT, {parsed.path: index for index, parsed in enumerate(counted, start=1)}


def _read_unlabelled_numbers(parsed_paths: Sequence[_ParsedPath]) -> dict[Path, float]:
    """Return the one number that varies between the names, for each path that has it."""
    # In best_93.pt beside 10.pt, the number may be an accuracy.
    regular = [parsed for parsed in parsed_paths if not parsed.tokens & ALIAS_TOKENS] or list(parsed_paths)
    numbered = [parsed for parsed in regular if parsed.other_numbers]
    shared_numbers: frozenset[_Number] = frozenset()
    if len(numbered) > 1:
        shared_numbers = frozenset.intersection(*(parsed.other_numbers for parsed in numbered))
    steps = {}
    for parsed in numbered:
        counts = _list_counts(parsed, shared_numbers)
        if len(counts) > 1:
            raise _make_order_error([parsed.path for parsed in numbered], "more than one number in a name varies")
        if counts:
            steps[parsed.path] = counts[0]
    return steps


def _list_counts(parsed: _ParsedPath, shared_numbers: frozenset[_Number]) -> list[float]:
    """Return the integers in a path, other than `shared_numbers`, that could count steps."""
    counts = []
    for label, separator, text, _ in parsed.other_numbers - shared_numbers:
        has_other_meaning = label in METRIC_TOKENS | RUN_ID_TOKENS or (not separator and label not in GENERIC_TOKENS)
        if not has_other_meaning and isinstance(_parse_number(text), int):
            counts.append(_parse_number(text))
    return counts


def _check_single_run(parsed_paths: Sequence[_ParsedPath]) -> None:
    """Raise if the paths differ in a token, or in a number that identifies a run, such as a seed."""
    regular = [parsed for parsed in parsed_paths if not parsed.tokens & (ALIAS_TOKENS | INITIAL_TOKENS)]
    for first, second in itertools.pairwise(regular):
        if different_tokens := (first.tokens ^ second.tokens) - GENERIC_TOKENS - METRIC_TOKENS - MULTIPLIERS.keys():
            reason = f"they differ in '{min(different_tokens)}', and so may belong to several runs"
            raise _make_order_error([first.path, second.path], reason)
    numbers = frozenset().union(*(parsed.other_numbers for parsed in parsed_paths))
    for label in sorted(RUN_ID_TOKENS):
        values = {number.text for number in numbers if number.label == label}
        if len(values) > 1:
            paths = [parsed.path for parsed in parsed_paths]
            raise _make_order_error(paths, f"they differ in '{label}', and so belong to several runs")


def _check_distinct(positions: dict[Path, float] | dict[Path, tuple[float, ...]]) -> None:
    """Raise if two paths have the same position in the run."""
    paths_by_position: dict[object, Path] = {}
    for path, position in positions.items():
        first_path = paths_by_position.setdefault(position, path)
        if first_path != path:
            raise _make_order_error([first_path, path], "their names give the same step")


def _make_order_error(paths: Sequence[Path], reason: str) -> StriateError:
    remainder = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    return StriateError(f"Cannot order the checkpoints {_format_names(paths[:3])}{remainder}: {reason}. {FIX}")


def _format_names(paths: Iterable[Path]) -> str:
    return ", ".join(map(str, paths))
