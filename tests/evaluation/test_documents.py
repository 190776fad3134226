import re
import subprocess
import sys
from pkgutil import resolve_name

import qtnet
import qtnet_trainer
from support.processes import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def test_the_python_example_runs_as_a_script_with_no_main_guard(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", page("python.md"), re.DOTALL)
    (tmp_path / "example.py").write_text(example)
    printed = subprocess.check_output([sys.executable, "example.py"], encoding="utf-8")
    assert float(printed.split()[0]) > 3
    assert "Edge: " in printed
    assert "Edge: " in (tmp_path / "report.html").read_text("utf-8")


def test_every_exported_name_can_be_imported_and_is_documented():
    for package in (qtnet, qtnet_trainer):
        for name in package.__all__:
            assert callable(getattr(package, name))
            assert name in page("python.md")


def test_every_function_that_the_method_names_exists():
    names = re.findall(r"`(qtnet[\w.]*:[\w.]+)`", page("method.md"))
    assert len(names) > 15
    assert all(callable(resolve_name(name)) for name in names)


def test_the_method_gives_each_setting_of_the_papers_recipe_with_its_default():
    rows = re.findall(r"^\| `(\w+)` \| `?([\w.-]+)`? \|", page("method.md"), re.MULTILINE)
    settings = qtnet_trainer.make_recipe("qtnet").settings()
    assert dict(rows) == {key: str(value).lower() for key, value in settings.items()}
