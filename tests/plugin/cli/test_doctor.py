"""`striate doctor` on complete, incomplete and broken installations."""

import importlib.metadata
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import torch

from striate.benchmarks.catalogue import find_benchmark
from striate.reporting.installation.files import diagnose_data, diagnose_directories
from striate.reporting.installation.software import diagnose_devices


def index_by_name(diagnoses):
    return {diagnosis.name: diagnosis for diagnosis in diagnoses}


def test_working_installation_has_versions_and_a_fix_for_each_missing_part(cli, no_data, cache):
    records = {record["name"]: record for record in json.loads(cli("doctor", "--json"))}
    assert records["torch"]["details"] == importlib.metadata.version("torch")
    assert str(cache) in records["cache"]["details"]
    assert "Cowley2023.V4-pls" in records["v4-cowley2023"]["needed_for"]
    assert "STRIATE_OFFLINE" in records["v4-cowley2023"]["fix"]
    assert all((record["status"] == "ok") == (record["fix"] is None) for record in records.values())
    assert not (cache / "data").exists()


def test_broken_and_missing_packages_are_reported_without_traceback(tmp_path):
    for name in ("numpy", "scipy", "torch", "torchvision", "matplotlib", "pandas", "netCDF4", "h5py", "cv2"):
        (tmp_path / f"{name}.py").write_text(f"print('noise'); raise OSError('lib{name}.so: cannot open')")
    program = "import sys; sys.modules['transformers'] = None; from striate.cli import main; main()"
    search_path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    process = subprocess.run(
        [sys.executable, "-c", program, "doctor", "--json"],
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)
    records = {record["name"]: record for record in json.loads(process.stdout)}
    assert (records["torch"]["status"], records["torch"]["details"]) == ("broken", "OSError: libtorch.so: cannot open")
    assert "--force-reinstall h5py" in records["h5py"]["fix"]
    assert (records["transformers"]["status"], records["transformers"]["needed_for"]) == ("missing", "hf: models")
    assert records["zoo weights"]["status"] == "ok"


def test_files_are_counted_in_the_cache_and_in_the_user_directory(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("STRIATE_DATA", str(tmp_path))
    first_file, second_file = find_benchmark("Kriegeskorte2008_fmri.IT-rdm").files
    for path in (
        tmp_path / first_file.name,
        cache / "data" / second_file.name,
        tmp_path / "v1-coencagli2015/data.tar.gz",
    ):
        path.parent.mkdir(parents=True)
        path.touch()
    diagnoses = index_by_name(diagnose_data())
    assert diagnoses["v1-coencagli2015"].status == "ok"
    partial_dataset = diagnoses["it-kriegeskorte2008"]
    assert (partial_dataset.status, partial_dataset.details) == ("missing", "2 of 3 files")
    assert not partial_dataset.is_failure


def test_unusable_directories_are_failures(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "file/cache"))
    monkeypatch.setenv("STRIATE_DATA", str(tmp_path / "absent"))
    assert [diagnosis.is_failure for diagnosis in diagnose_directories()] == [True] * 3


def test_each_cuda_device_is_listed(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    properties = SimpleNamespace(name="Example GPU", total_memory=16 << 30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: properties)
    diagnoses = index_by_name(diagnose_devices())
    assert list(diagnoses) == ["cpu", "cuda:0", "cuda:1"]
    assert diagnoses["cuda:1"].details == "Example GPU, 16 GiB"
