"""`mindpace eval`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from mindpace.cli.options import ClientKey, Device, Hear, LlmKey, LlmModel, LlmUrl, ModelName, Precision, Think
from mindpace.errors import MindpaceError

MODEL_ONLY = ("model", "precision", "hear", "llm_url", "llm_model", "llm_key", "device")
SHARED = ("think", "recogniser", "instructions")


def evaluate(
    data: Annotated[
        list[str],
        Argument(help="A file or folder of rows or of a published set; or problems, tools or conversation."),
    ],
    out: Annotated[Path | None, Option(help="A .json file for the scores and every reply.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    compare: Annotated[bool, Option("--compare", help="Show the runs in these --out files side by side.")] = False,
    split: Annotated[Literal["train", "validation", "test"], Option(help="Rows without one always count.")] = "test",
    limit: Annotated[int | None, Option(min=1, help="Use only the first so many rows.")] = None,
    max_tokens: Annotated[
        int | None, Option(min=1, help="The longest reply, without its thought. Default: 256.")
    ] = None,
    ablate: Annotated[bool, Option("--ablate", help="Also ask without the audio, and with noise for it.")] = False,
    gap: Annotated[bool, Option("--gap", help="Also ask in words alone, and in sound alone.")] = False,
    budget: Annotated[
        list[int] | None, Option(min=0, help="Also ask with thoughts of at most so many tokens. Repeatable.")
    ] = None,
    cue: Annotated[
        list[str] | None, Option(help='Also go on with each thought after these words, such as "Wait". Repeatable.')
    ] = None,
    url: Annotated[str | None, Option(help="Score this Realtime server, speech to speech, and time it.")] = None,
    api_key: ClientKey = None,
    turns: Annotated[
        Literal["server", "manual"] | None, Option(help="With --url: who ends a turn. Default: as suits the set.")
    ] = None,
    judge_model: Annotated[str | None, Option(help="For sets with a judge: a model, or one at --judge-url.")] = None,
    judge_url: Annotated[str | None, Option(help="An OpenAI-compatible server to judge.")] = None,
    judge_key: Annotated[str | None, Option(envvar="MINDPACE_JUDGE_KEY", help="That server's API key.")] = None,
    model: ModelName = None,
    precision: Precision = None,
    think: Think = None,
    hear: Hear = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_key: LlmKey = None,
    recogniser: Annotated[
        str | None, Option(help="Transcribes audio that has no words; with --url, the replies.")
    ] = None,
    device: Device = None,
    instructions: Annotated[str | None, Option(help="The system prompt, unless a row has its own.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of the server's settings.")] = None,
) -> None:
    """Score a model or a server on questions, or compare earlier runs."""
    given = dict(locals())
    for name in ("resume", "compare", "ablate", "gap"):
        given[name] = given[name] or None
    if compare:
        _refuse(given, given.keys() - {"data", "compare", "split", "judge_key"}, "does not go with --compare")
        from mindpace.training.evaluation import comparison

        return comparison.compare([Path(file) for file in data])
    if len(data) > 1:
        raise MindpaceError("give one file, folder or set; several files go with --compare")
    if url:
        _refuse(given, (*MODEL_ONLY, "config", "ablate", "gap", "budget", "cue"), "does not go with --url")
    else:
        _refuse(given, ("api_key", "turns"), "needs --url")
    from mindpace.runtime.config import load_config

    settings = load_config(config, **{name: given[name] for name in (*MODEL_ONLY, *SHARED)})
    from mindpace.training.evaluation.published.judging import judge_settings

    judge = judge_settings(judge_model, judge_url, judge_key)
    plan: dict[str, Any] = {"out": out, "split": split, "limit": limit, "resume": resume, "judge": judge}
    if url:
        from mindpace.benchmarks.spoken_eval import Session, evaluate_spoken
        from mindpace.formulation.recogniser import load_recogniser
        from mindpace.training.evaluation.exam import open_exam

        with open_exam(data[0], **plan) as exam:
            listener = load_recogniser(recogniser, settings.threads) if recogniser else None
            evaluate_spoken(exam, url, api_key, Session(turns, think, instructions, max_tokens, recogniser), listener)
    else:
        from mindpace.training.evaluation import run
        from mindpace.training.evaluation.answering import REPLY_TOKENS

        analyses = run.Analyses(ablate, budget or (), cue or (), gap)
        run.evaluate(data[0], settings, max_tokens=max_tokens or REPLY_TOKENS, analyses=analyses, **plan)
    return None


def _refuse(given: dict[str, Any], names: Collection[str], reason: str) -> None:
    for name, value in given.items():
        if name in names and value is not None:
            raise MindpaceError(f"--{name.replace('_', '-')} {reason}")
