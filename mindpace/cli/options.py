"""Options that several commands take."""

from typing import Annotated

from typer import Option

ClientKey = Annotated[str | None, Option(help="The server's API key.")]
VoiceName = Annotated[str | None, Option(help="rvq, one of its speakers, piper, or a folder that `train voice` wrote.")]
Device = Annotated[str | None, Option(help="Where the voice runs: cpu (the default) or cuda.")]
