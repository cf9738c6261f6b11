"""`mindpace export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mindpace.formulation.choices import Unquantised


def export(
    checkpoint: Annotated[str, Argument(help="A folder that `train` wrote, or a shipped model such as paced.")],
    out: Annotated[Path, Option(help="A new folder for the weights, the tokenizer and the chat template.")],
    precision: Annotated[Unquantised, Option(help="bf16 is half the size, and rounds.")] = "fp32",
) -> None:
    """Merge a checkpoint into a model for transformers and vLLM."""
    from mindpace.formulation.checkpoint import find

    found = find(checkpoint)
    from mindpace.formulation.merge import merge

    hears = merge(found, out, precision)
    print(f"Wrote {out}")
    if found.description.ears and not hears:
        print("Its audio adapter is left out. Serve the checkpoint with --hear and llm_audio = prompt_embeds.")
