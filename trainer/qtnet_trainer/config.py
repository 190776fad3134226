"""A recipe from a TOML file, with the command line's changes on top."""

import tomllib
from pathlib import Path
from typing import Any

from qtnet.errors import SettingError
from qtnet_trainer.recipe import Recipe, make_recipe


def read_settings(path: str | Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingError(f"{path} is not readable TOML: {error}") from error


def load_recipe(path: str | Path | None, name: str | None = None, /, **changes: Any) -> Recipe:
    """Read `recipe = "NAME"` and any of its settings. `name` and `changes` win over the file."""
    settings = read_settings(path) | changes
    if "name" in settings:
        raise SettingError('name is not a setting: choose with --recipe, or recipe = "NAME"')
    named = settings.pop("recipe", None)
    return make_recipe(name or (None if named is None else str(named)), **settings)
