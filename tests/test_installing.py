"""What the package declares, and how it runs where it can write nothing."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.networks import saved, small_camplus

ROOT = Path(__file__).parent.parent
SOURCES = sorted(ROOT.glob("src/**/*.py"))

NO_HOME = """
import os, pwd
for name in [name for name in os.environ if name.startswith(("HOME", "XDG_"))]:
    del os.environ[name]
pwd.getpwuid = {}.__getitem__
"""
FULL_DISK = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""
KERNEL = """
from voxseal.kernels import kernel

@kernel()
def double(value):
    return 2 * value
"""


def run(script, folder, *arguments, **variables):
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        cwd=folder,
        env=os.environ | {"NUMBA_CACHE_DIR": ""} | variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_every_imported_package_is_declared_with_a_lowest_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for_users = re.findall(r"\w+", extras["all"][0])[1:]
    lines = project["dependencies"] + [line for name in for_users for line in extras[name]]
    declared = {name for line in lines if ">=" in line for name in re.findall(r"[\w-]+", line)}
    imported = set()
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    imported -= {"voxseal", *sys.stdlib_module_names}
    providers = packages_distributions()
    assert "numpy" in imported
    assert not {
        module
        for module in imported
        if not {name.lower().replace("-", "_") for name in providers[module]}
        & {name.replace("-", "_") for name in declared}
    }


def test_no_kernel_needs_scipy():
    """numba calls SciPy's BLAS for linear algebra, and only the tests' install has SciPy."""
    kernels = {
        node.name: "\n".join(map(ast.unparse, node.body[bool(ast.get_docstring(node)) :]))
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef)
        and any(ast.unparse(each).startswith("kernel(") for each in node.decorator_list)
    }
    algebra = re.compile(r" @=? |\.(v?dot|linalg|convolve|correlate|cov|corrcoef)\b")
    assert kernels
    assert not [name for name, code in kernels.items() if algebra.search(code)]


@pytest.mark.parametrize(
    ("pattern", "owner"), [(r"\bn?jit\b|cache=True", "kernels.py"), ("platformdirs", "folders.py")]
)
def test_what_fails_without_a_home_is_done_in_one_place(pattern, owner):
    assert [path.name for path in SOURCES if re.search(pattern, path.read_text("utf-8"))] == [owner]


def kernel_outcome(folder, preamble="", **variables):
    """The kernel's result, and whether it came from the cache."""
    script = "from sample import double\nprint(double(21), bool(double.stats.cache_hits))"
    return run(preamble + script, folder, **variables)


def test_a_kernel_is_kept_and_a_damaged_one_is_replaced(tmp_path):
    (tmp_path / "sample.py").write_text(KERNEL)
    assert kernel_outcome(tmp_path) == "42 False"
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:-20])
    assert [kernel_outcome(tmp_path), kernel_outcome(tmp_path)] == ["42 False", "42 True"]


@pytest.mark.parametrize("trouble", ["no home", "read-only home", "full disk"])
def test_a_kernel_runs_where_it_cannot_be_kept(tmp_path, trouble):
    (tmp_path / "sample.py").write_text(KERNEL)
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # A file in a folder's place stops root too.
    preamble = {"no home": NO_HOME, "full disk": FULL_DISK}.get(trouble, "")
    home = {"XDG_CACHE_HOME": str(blocked)} if trouble == "read-only home" else {}
    assert kernel_outcome(tmp_path, preamble, **home) == "42 False"
    assert {path.name for path in tmp_path.iterdir()} == {"sample.py", "__pycache__"}


def test_models_load_without_a_home_and_a_download_says_what_to_set(tmp_path):
    script = """
from voxseal import VoxsealError
from voxseal.models.catalog import load_model
print(load_model("gmm").prior is not None, load_model("m.onnx").form)
try:
    load_model("campplus")
except VoxsealError as error:
    print(error)
"""
    path = saved(small_camplus(), tmp_path / "m.onnx")
    assert re.match(r"True plain\n.*XDG_CACHE_HOME.*--model PATH", run(NO_HOME + script, tmp_path))
    assert list(tmp_path.iterdir()) == [path]
