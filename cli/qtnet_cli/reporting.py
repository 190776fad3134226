"""The `--report` option, for the commands that have one."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from qtnet.errors import SettingError

Report = Annotated[
    Path | None, typer.Option(metavar="OUT.html", help="Write one page that opens offline.")
]


def check_outputs(source: Path, *paths: Path | None) -> None:
    """Refuse, before any work is done, a file that cannot be written or that holds the bars."""
    places = [path.resolve() for path in paths if path]
    for path in filter(None, paths):
        if places.count(path.resolve()) > 1:
            raise SettingError(f"cannot write {path}: another output has the same name")
        folder = next((parent for parent in path.absolute().parents if parent.exists()), path)
        taken = path.exists() and not path.is_file()
        if taken or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise SettingError(f"cannot write {path}: give a file's name in a writable folder")
        if path.exists() and source.exists() and path.samefile(source):
            raise SettingError(f"cannot write {path}: it is the file of bars")


def command_line(*more: str) -> str:
    return shlex.join(["qtnet", *sys.argv[1:], *more])
