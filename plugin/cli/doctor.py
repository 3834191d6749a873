"""The command `doctor`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from typer import Exit

import striate
from striate.cli.options import Json
from striate.cli.output import print_json, print_table

if TYPE_CHECKING:
    from striate.reporting.installation.diagnosis import Diagnosis

MAX_LISTED_NAMES = 3  # before a fix


def diagnose_installation(json: Json = False) -> None:
    """Check packages, devices, directories and data.

    It says what each missing part disables, and how to get it. It downloads nothing. The exit status is 1 if a
    required part is missing or broken.
    """
    diagnoses = striate.diagnose_installation()
    failed_names = [diagnosis.name for diagnosis in diagnoses if diagnosis.is_failure]
    if json:
        print_json([diagnosis.summary() for diagnosis in diagnoses])
    else:
        for topic in dict.fromkeys(diagnosis.topic for diagnosis in diagnoses):
            _print_topic(topic, [diagnosis for diagnosis in diagnoses if diagnosis.topic == topic])
        print(
            f"To repair: {', '.join(failed_names)}." if failed_names else "Everything that striate requires is present."
        )
    raise Exit(1 if failed_names else 0)


def _print_topic(topic: str, diagnoses: Sequence["Diagnosis"]) -> None:
    """Print a row for each of `diagnoses`, and each distinct fix once."""
    names_by_fix = defaultdict(list)
    for diagnosis in diagnoses:
        if diagnosis.fix:
            names_by_fix[diagnosis.fix].append(diagnosis.name)
    notes = []
    for fix, names in names_by_fix.items():
        subject = ", ".join(names) if len(names) <= MAX_LISTED_NAMES else f"Missing {topic}"
        notes.append(f"{subject}: {fix}")
    rows = [(diagnosis.name, diagnosis.status, diagnosis.details, diagnosis.needed_for) for diagnosis in diagnoses]
    print_table(("name", "status", "details", "needed for"), rows, topic.capitalize(), notes)
