"""The built wheel is whole, and what it imports is declared."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from support.processes import ROOT, Service, qtnet

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [path.parent for path in ROOT.glob("*/qtnet*/__init__.py")]


def files(package):
    paths = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in paths if path.is_file()}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Build the wheel and install it, without its dependencies, in a folder of its own."""
    wheels, folder = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("installed")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", wheels]
    subprocess.run(build, cwd=ROOT, check=True)
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*install, "--target", folder, *wheels.iterdir()], check=True)
    return folder


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_the_wheel_holds_every_file_of_the_package(installed, package):
    assert files(installed / package.name) == files(package)


def test_the_wheel_runs_with_no_cache_and_writes_nothing_where_it_lies(installed, monkeypatch):
    before = set(installed.rglob("*"))
    Path("not-a-folder").touch()  # as for a system user with no home
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("not-a-folder").resolve()))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("PYTHONPATH", str(installed))
    monkeypatch.setattr("support.processes.QTNET", [installed / "bin" / "qtnet"])
    where = [sys.executable, "-c", "import qtnet; print(qtnet.__file__)"]
    assert subprocess.check_output(where, text=True).startswith(str(installed))
    assert qtnet("data", "synth", "bars.csv", "--days", 6).returncode == 0
    options = "--instrument DEMO --strategy dual-thrust --report report.html"
    backtest = qtnet("backtest", "bars.csv", *options.split())
    assert backtest.returncode == 0, backtest.stderr
    assert "Dual Thrust" in Path("report.html").read_text("utf-8")
    with Service() as service:
        for path in ("/", "/static/main.js", "/docs", "/v1/accounts"):
            service.http.get(path).raise_for_status()
    assert set(installed.rglob("*")) == before


def distribution(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_every_import_is_a_declared_dependency_and_every_dependency_is_pinned():
    extras = PROJECT["project"]["optional-dependencies"]
    needed = PROJECT["project"]["dependencies"] + extras["broker"] + extras["cluster"]
    modules = {name for one in PACKAGES for file in one.rglob("*.py") for name in imports(file)}
    modules -= sys.stdlib_module_names | {package.name for package in PACKAGES}
    providers = packages_distributions()
    used = {distribution(providers.get(module, [module])[0]) for module in modules}
    assert "numba" in used
    assert used - set(map(distribution, needed)) == set()
    pins = re.findall(r"^\S+==", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    assert set(map(distribution, needed + extras["test"])) - set(map(distribution, pins)) == set()
