"""The templates are text, so no linter or type checker reads their code."""

import ast
import itertools
import subprocess
import sys

import pytest

from striate.brainscore.submission.plugin_files import render_template, write_directory
from striate.brainscore.submission.vendoring import collect_vendored_files


def render_builders():
    """Return builder.py for each kind of source and location of weights, with and without its optional steps."""
    builders = []
    for kind, location, has_options, has_standard_preprocessing in itertools.product(
        ("striate", "timm", "torchvision", "hf", "function"), ("inside", "url", "hub"), (False, True), (False, True)
    ):
        if has_standard_preprocessing or kind in ("hf", "function"):
            builder = render_template(
                "builder.py",
                kind=kind,
                weights_location=location,
                has_standard_preprocessing=has_standard_preprocessing,
                has_front_end=has_options and kind == "function",
                is_resized=has_options,
                lacks_pooler=has_options,
                may_change_heads=has_options and location != "hub",
                has_local_imports=has_options and kind == "function",
                checkpoint_readers=["torch.load"] if has_options and kind == "function" else [],
                architecture_module="architectures.convnets",
                architecture_name="cnn2",
            )
            builders.append(builder)
    return builders


@pytest.fixture(scope="module")
def builders():
    return render_builders()


def test_builders_have_no_undefined_name_or_unused_import(builders, tmp_path):
    write_directory({f"builder_{index}.py": code for index, code in enumerate(builders)}, tmp_path / "builders")
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def test_vendored_names_import_without_striate(builders, tmp_path, python):
    sources = [render_template("model.py"), *builders]
    write_directory(collect_vendored_files(sources), tmp_path / "plugin")
    statements = set()
    for source in sources:
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("vendored."):
                statements.add(ast.unparse(node).replace("from .", "from plugin."))
    assert statements
    python("\n".join(["import sys; sys.modules['striate'] = None", *statements]), cwd=tmp_path)


@pytest.mark.parametrize("name", ["benchmark", "benchmark_init", "benchmark_test", "model_init", "model_test"])
def test_template_is_valid_python(name):
    assert ast.parse(render_template(f"{name}.py", identifier="my_model")).body


def test_builder_calls_existing_hub_processor_methods(builders):
    from striate.model_zoo.architectures.hub_networks import HubProcessor

    calls = [node for builder in builders for node in ast.walk(ast.parse(builder)) if isinstance(node, ast.Call)]
    method_names = {call.func.attr for call in calls if ast.unparse(call.func).startswith("HubProcessor.")}
    assert method_names
    assert method_names <= set(dir(HubProcessor))
