"""`mindpace eval`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mindpace.cli.options import Device, Hear, LlmKey, LlmModel, LlmUrl, ModelName, Precision, Think


def evaluate(
    data: Annotated[str, Argument(help="A JSON Lines file or a folder of them; or problems, tools or conversation.")],
    out: Annotated[Path | None, Option(help="A .json file for the scores and every reply.")] = None,
    split: Annotated[Literal["train", "validation", "test"], Option(help="Rows without one always count.")] = "test",
    limit: Annotated[int | None, Option(min=1, help="Use only the first so many rows.")] = None,
    max_tokens: Annotated[
        int | None, Option(min=1, help="The longest reply, without its thought. Default: 256.")
    ] = None,
    model: ModelName = None,
    precision: Precision = None,
    think: Think = None,
    hear: Hear = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_key: LlmKey = None,
    recogniser: Annotated[str | None, Option(help="Transcribes audio that has no words.")] = None,
    device: Device = None,
    instructions: Annotated[str | None, Option(help="The system prompt, unless a row has its own.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of the server's settings.")] = None,
) -> None:
    """Score a model on rows of questions, as it is served."""
    own = ("data", "out", "split", "limit", "max_tokens", "config", "own")
    flags = {name: value for name, value in locals().items() if name not in own}
    from mindpace.runtime.config import load_config

    settings = load_config(config, **flags)
    from mindpace.training.evaluation import run
    from mindpace.training.evaluation.answering import REPLY_TOKENS

    run.evaluate(data, settings, out=out, split=split, limit=limit, max_tokens=max_tokens or REPLY_TOKENS)
