"""No module imports itself by way of others. `lint-imports` sees only whole packages."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "src"


def imports(root):
    """What each module imports from the others, in functions and for type checkers too."""
    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in root.rglob("*.py")
    }

    def targets(path):
        package = ".".join(path.parent.relative_to(root).parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names = (f"{base}.{alias.name}" for alias in node.names)
                yield from (name if name in paths else base for name in names)

    return {module: set(targets(path)) & paths.keys() for module, path in paths.items()}


def cycles(graph):
    """The modules of each cycle. One import of each is removed from `graph` to find the next."""
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            cycle = error.args[1]
            graph[cycle[1]].remove(cycle[0])
            yield set(cycle)


def test_the_package_has_no_import_cycle():
    graph = imports(SOURCE)
    assert "voxseal.errors" in graph["voxseal.cpu"]
    assert list(cycles(graph)) == []


@pytest.mark.parametrize(
    "back", ["import p.a", "from p import a", "from . import a", "def f():\n from p.a import x"]
)
def test_a_cycle_is_found_however_it_is_written(tmp_path, back):
    (tmp_path / "p").mkdir()
    for name, text in {"__init__": "", "a": "import p.b", "b": "import p.c", "c": back}.items():
        (tmp_path / f"p/{name}.py").write_text(text)
    assert list(cycles(imports(tmp_path))) == [{"p.a", "p.b", "p.c"}]
