"""The recipes by name. Each is a module with `SIZES`, its settings at each size, and `train(run)`.

Its `STARTS`, if it has any, name shipped models for `--from`.
"""

from importlib import import_module
from typing import Any

from mindpace.errors import MindpaceError, needing_extra

RECIPES = {
    "voice": "mindpace.training.voice.recipe",
    "align": "mindpace.training.align.recipe",
    "pace": "mindpace.training.pace.recipe",
    "grpo": "mindpace.training.grpo.recipe",
    "rlhf": "mindpace.training.rlhf.recipe",
    "llt": "mindpace.training.llt.recipe",
    "reward-model": "mindpace.training.reward_model.recipe",
    "mgrd": "mindpace.training.mgrd.recipe",
    "cord": "mindpace.training.cord.recipe",
    "hir-sdd": "mindpace.training.hir_sdd.recipe",
}


def train(name: str, **options: Any) -> None:
    """`options` are the fields of `mindpace.training.run.Options`."""
    if name not in RECIPES:
        raise MindpaceError(f"there is no recipe {name!r}; use {', '.join(RECIPES)}")
    with needing_extra("train"):
        from mindpace.training.run import Options, execute

        recipe = import_module(RECIPES[name])
    if start := options.get("start"):
        options["start"] = start if start.exists() else getattr(recipe, "STARTS", {}).get(str(start), start)
    execute(name, recipe.SIZES, recipe.train, Options(**options))
