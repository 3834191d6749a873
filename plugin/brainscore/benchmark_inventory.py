"""A static analysis of how striate runs each installed family of Brain-Score benchmarks.

Loading a benchmark downloads its data, so this parses the source instead. At run time, `import_benchmark` decides for
each benchmark.
"""

import ast
import importlib.metadata
import re
import sys
from pathlib import Path

from striate.brainscore.environment import find_brainscore_directory
from striate.model_zoo.utils.storage import Json

FAST_PATH_CLASSES = {"NeuralBenchmark", "TrainTestNeuralBenchmark", "RSABenchmark"}
COMPOSITE_CLASSES = {"MultiSubjectNeuralBenchmark", "KFoldNeuralBenchmark"}
FAST_COMPOSITE_CLASS = "_CombinedNeuralBenchmark"  # see `list_combined_benchmarks`
UNSUPPORTED_METRIC_PATTERN = re.compile(r"reverse_|mask_regression|neuron_to_neuron|linear_predictivity")


def list_benchmark_families() -> list[Json]:
    """Return the `family`, the execution `path` and its `reason` for each of Brain-Score's benchmark plugins."""
    families = []
    for init_path in sorted(find_brainscore_directory().glob("benchmarks/*/__init__.py")):
        execution_path, reason = _classify_plugin(init_path.parent)
        families.append({"family": init_path.parent.name, "path": execution_path, "reason": reason})
    return families


def _classify_plugin(directory: Path) -> tuple[str, str]:
    """Return the execution path of the plugin in `directory`, and the reason for it."""
    missing_packages = _list_missing_packages(directory / "requirements.txt")
    if missing_packages:
        return "not runnable", f"It needs {', '.join(missing_packages)}"

    nodes: list[ast.AST] = []
    for source_path in directory.rglob("*.py"):
        if not source_path.name.startswith("test"):
            nodes += ast.walk(ast.parse(source_path.read_bytes()))
    called_names = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    base_names = {ast.unparse(base) for node in nodes if isinstance(node, ast.ClassDef) for base in node.bases}
    if not called_names & FAST_PATH_CLASSES:
        return "their code", "It has a protocol of its own"
    is_composite = "BenchmarkBase" in base_names or called_names & COMPOSITE_CLASSES
    if is_composite and FAST_COMPOSITE_CLASS not in called_names:
        return "their code", "It combines several benchmarks in a class of its own"

    metrics = _list_loaded_metrics(nodes)
    unsupported_metrics = [metric for metric in metrics if UNSUPPORTED_METRIC_PATTERN.search(metric)]
    if not unsupported_metrics:
        return "fast", ""
    if len(unsupported_metrics) == len(metrics):
        return "their code", "It has another metric"
    return "fast", "Those with another metric run their code"


def _list_loaded_metrics(nodes: list[ast.AST]) -> list[str]:
    """Return the source of each `load_metric` call's first argument, with a variable replaced by its value."""
    value_by_name = {
        ast.unparse(node.targets[0]): ast.unparse(node.value) for node in nodes if isinstance(node, ast.Assign)
    }
    metrics = []
    for node in nodes:
        if isinstance(node, ast.Call) and "load_metric" in ast.unparse(node.func):
            argument = ast.unparse(node.args[0] if node.args else node)
            metrics.append(value_by_name.get(argument, argument))
    return metrics


def _list_missing_packages(requirements_path: Path) -> list[str]:
    """Return the packages in a requirements file that are neither installed nor in the standard library."""
    if not requirements_path.exists():
        return []
    names = re.findall(r"(?m)^[A-Za-z][\w.-]*", requirements_path.read_text(encoding="utf-8"))
    third_party_names = [name for name in names if name not in sys.stdlib_module_names]
    return [name for name in third_party_names if not any(importlib.metadata.distributions(name=name))]


def list_label_families() -> list[str]:
    """Return the names of Brain-Score's benchmark plugins that request ImageNet labels from a model."""
    source_paths = (find_brainscore_directory() / "benchmarks").glob("*/*.py")
    return sorted({path.parent.name for path in source_paths if b"Task.label" in path.read_bytes()})
