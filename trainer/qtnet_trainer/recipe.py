"""The learner's switches and settings. The paper's variants are recipes, not subclasses."""

from typing import Any, Literal

from pydantic import Field, ValidationError

from qtnet.errors import SettingError, describe
from qtnet.market.instrument import Frozen
from qtnet.policy.network import Cell


class Recipe(Frozen):
    """Every setting of one training run; the defaults are the paper's QTNet."""

    name: str = "qtnet"
    cell: Cell = "lstm"
    hidden: int = Field(default=32, ge=4, le=1024, multiple_of=4)
    demonstrations: bool = True
    cloning: Literal["none", "q-filter", "hinge"] = "q-filter"

    updates: int = Field(default=800, ge=1, le=10**6)
    pretraining_share: float = Field(default=0.1, ge=0, le=1)
    batch_bars: int = Field(default=7680, ge=1, le=10**6)
    learning_rate: float = Field(default=3e-3, gt=0, le=1)
    weight_decay: float = Field(default=0.01, ge=0, le=10)
    gamma: float = Field(default=0.97, ge=0, lt=1)
    tau: float = Field(default=0.2, gt=0, le=1)
    eta: float = Field(default=0.01, gt=0, lt=0.5)
    lambda0: float = Field(default=1.0, ge=0)
    lambda1: float = Field(default=0.8, ge=0)
    lambda2: float = Field(default=0.2, ge=0)
    logit_penalty: float = Field(default=1e-3, ge=0)

    buffer_episodes: int = Field(default=512, ge=1, le=10**5)
    priority_exponent: float = Field(default=0.5, ge=0, le=1)
    importance_exponent: float = Field(default=0.4, ge=0, le=1)
    demonstration_bonus: float = Field(default=0.1, ge=0)
    demonstration_k: float = Field(default=0.25, ge=0, le=10)
    noise_theta: float = Field(default=0.18, gt=0, le=1)
    noise_sigma: float = Field(default=1.5, ge=0)

    held_out_share: float = Field(default=0.15, gt=0, le=0.5)
    checks: int = Field(default=10, ge=1, le=1000)


RECIPES: dict[str, dict[str, Any]] = {
    "qtnet": {},
    "rdpg": {"demonstrations": False, "cloning": "none"},
    "rdpg-db": {"cloning": "none"},
    "rdpg-bc": {"demonstrations": False},
    "ddpg": {"demonstrations": False, "cloning": "none", "cell": "none"},
}
DEFAULT_RECIPE = "qtnet"


def make_recipe(name: str | None = None, /, **settings: Any) -> Recipe:
    """Take a named recipe, or the default one, and change some of its settings."""
    name = name or DEFAULT_RECIPE
    if name not in RECIPES:
        raise SettingError(f"unknown recipe {name!r}: give {', '.join(RECIPES)}")
    try:
        return Recipe.model_validate(RECIPES[name] | settings | {"name": name})
    except ValidationError as error:
        raise SettingError(f"recipe {name}: {describe(error)}") from error
