"""`mindpace score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mindpace.cli.options import LlmKey, LlmModel, Precision
from mindpace.errors import needing_extra


def score(
    file: Annotated[Path, Argument(help="A spoken reply, in any common audio format.")],
    reference: Annotated[str | None, Option(help="The right answer, or the words that it should say.")] = None,
    question: Annotated[str | None, Option(help="What it replies to, for the judge.")] = None,
    latency: Annotated[float | None, Option(help="The seconds that its first sound took.")] = None,
    against: Annotated[Path | None, Option(help="Another recording, for the judge to compare it with.")] = None,
    judge: Annotated[bool, Option("--judge", help="Ask the model that the settings name.")] = False,
    model: Annotated[str | None, Option(help="The judge: a chat model's Hugging Face name or folder.")] = None,
    precision: Precision = None,
    llm_url: Annotated[str | None, Option(help="The judge: an OpenAI-compatible server.")] = None,
    llm_model: LlmModel = None,
    llm_key: LlmKey = None,
    rubric: Annotated[Path | None, Option(help="A JSON file of the judge's criteria and their weights.")] = None,
    prompts: Annotated[Path | None, Option(help="A folder of prompts to replace the judge's.")] = None,
    human: Annotated[Path | None, Option(help="How people sound: a folder of recordings, or a JSON file.")] = None,
    recogniser: Annotated[str | None, Option(help="A Moonshine or Whisper model: name or folder.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    config: Annotated[Path | None, Option(help="A TOML file of the server's settings.")] = None,
) -> None:
    """Print each reward for a recording."""
    from mindpace.runtime.config import load_config

    chosen = {"model": model, "precision": precision, "llm_url": llm_url, "llm_model": llm_model, "llm_key": llm_key}
    settings = load_config(config, recogniser=recogniser, **chosen)
    with needing_extra("train"):
        from mindpace.training.rewards.recording import Request, score_recording

    judge = judge or any([*chosen.values(), against, rubric, prompts])
    request = Request(file, reference, question, latency, against, judge, rubric, prompts, human)
    scored = score_recording(request, settings)
    print(scored.as_json() if as_json else scored.as_text())
