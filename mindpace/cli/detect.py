"""`mindpace detect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from mindpace.cli.options import Precision


def detect(
    files: Annotated[list[Path], Argument(help="Recordings, in any common audio format.", readable=False)],
    model: Annotated[Path, Option(help="A folder that `train hir-sdd` wrote.")],
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each file.")] = False,
    precision: Precision = None,
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
) -> None:
    """Say whether recordings sound synthetic, and why."""
    from mindpace.runtime.detect_files import detect_files

    if detect_files(files, model, precision, device, as_json=as_json):
        raise Exit(1)
