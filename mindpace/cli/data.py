"""`mindpace data`: builders of training and test data."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mindpace.errors import MindpaceError, needing_extra

data = typer.Typer(help="Make data for `train` and `eval`.", no_args_is_help=True)


@data.command()
def listening(
    out: Annotated[Path, Option(help="A new folder for the clips and their rows.")],
    train: Annotated[int, Option(min=0, max=100_000, help="Clips for training.")] = 4000,
    validation: Annotated[int, Option(min=0, max=100_000, help="Clips with other sentences.")] = 200,
    test: Annotated[int, Option(min=0, max=100_000, help="Clips with other sentences and speakers.")] = 200,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Questions that a transcript cannot answer: fast or slow, high or low, noisy or clean, one speaker or two."""
    if not train + validation + test:
        raise MindpaceError("ask for at least one clip")
    with needing_extra("train"):
        from mindpace.training.listening.build import ROWS, build

    if (out / ROWS).exists():
        raise MindpaceError(f"{out / ROWS} already exists: choose another --out")
    print(f"The rows are in {build(out, {'train': train, 'validation': validation, 'test': test}, seed)}")


@data.command()
def sums(
    out: Annotated[Path, Option(help="A new folder for the clips and their rows.")],
    takes: Annotated[int, Option(min=1, max=100, help="Recordings of each of the 216 questions.")] = 4,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Spoken sums of two digits for `train cord`, and rows from which `train align` learns to hear them."""
    with needing_extra("train"):
        from mindpace.training.cord.sums import QUESTIONS, build

    if (out / QUESTIONS).exists():
        raise MindpaceError(f"{out / QUESTIONS} already exists: choose another --out")
    print(f"The questions are in {build(out, takes, seed)}")
