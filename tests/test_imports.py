"""Imports run one way between packages, and tests share code only through helpers/."""

import ast
from importlib.util import resolve_name

import pytest
from helpers.paths import ROOT

# A package may import only itself and the packages before it.
LAYERS = """
    errors directions options runtime checkpoint model kernels tokenizer data decoding translation
    evaluation training analysis cli
""".split()


def get_imported_names(path):
    """The dotted names that a file imports, inside functions and TYPE_CHECKING blocks too."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_every_module_belongs_to_a_layer():
    paths = (ROOT / "t5lite").rglob("*.py")
    names = {path.relative_to(ROOT).parts[1].removesuffix(".py") for path in paths}
    assert names - {"__init__", "__main__"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    paths = [*(ROOT / "t5lite" / layer).rglob("*.py"), *(ROOT / "t5lite").glob(f"{layer}.py")]
    violations = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in paths
        for name in get_imported_names(path)
        if name.startswith("t5lite.") and name.split(".")[1] not in allowed
    ]
    assert violations == []


def test_tests_do_not_import_test_modules():
    violations = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in (ROOT / "tests").rglob("*.py")
        for name in get_imported_names(path)
        if name.startswith(("conftest", "test_", "tests."))
    ]
    assert violations == []
