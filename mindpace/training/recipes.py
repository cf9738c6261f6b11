"""The recipes by name. Each is a module with `SIZES`, its settings at each size, and `train(run)`."""

from importlib import import_module
from typing import Any

from mindpace.errors import MindpaceError

RECIPES = {"voice": "mindpace.training.voice.recipe"}


def train(name: str, **options: Any) -> None:
    """`options` are the fields of `mindpace.training.run.Options`."""
    if name not in RECIPES:
        raise MindpaceError(f"there is no recipe {name!r}; use {', '.join(RECIPES)}")
    try:
        from mindpace.training.run import Options, execute

        recipe = import_module(RECIPES[name])
    except ModuleNotFoundError as error:
        missing = str(error.name).partition(".")[0]
        if missing == "mindpace":
            raise
        raise MindpaceError(f"training needs {missing}, from the train extra: pip install 'mindpace[train]'") from error
    execute(name, recipe.SIZES, recipe.train, Options(**options))
