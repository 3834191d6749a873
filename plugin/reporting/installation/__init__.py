"""`striate.diagnose_installation`. It downloads nothing, and works without torch or NumPy."""

import contextlib
import sys

from striate.model_zoo.utils.record_list import RecordList
from striate.reporting.installation.diagnosis import Diagnosis
from striate.reporting.installation.files import diagnose_data, diagnose_directories
from striate.reporting.installation.software import diagnose_devices, diagnose_packages


def diagnose_installation() -> RecordList[Diagnosis]:
    """List the packages, devices, directories and data that are present, and what each missing one disables.

    It downloads nothing. Packages with compiled code are imported, and the others are only located. Data files are
    located, and their hashes are checked when a benchmark reads them.
    """
    with contextlib.redirect_stdout(sys.stderr):  # a package may print as it is imported, and stdout is for results
        return RecordList([*diagnose_packages(), *diagnose_devices(), *diagnose_directories(), *diagnose_data()])
