"""The `mindpace` command. Each subcommand imports what it needs when it runs, so that help is instant."""

import io
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from mindpace.cli.bench import bench
from mindpace.cli.data import data
from mindpace.cli.detect import detect
from mindpace.cli.download import download
from mindpace.cli.evaluate import evaluate
from mindpace.cli.export import export
from mindpace.cli.options import (
    ClientKey,
    ConfigFile,
    Detect,
    Device,
    Hear,
    LlmKey,
    LlmModel,
    LlmUrl,
    ModelName,
    Precision,
    RecogniserName,
    Think,
    VoiceName,
)
from mindpace.cli.score import score
from mindpace.errors import MindpaceError

app = typer.Typer(
    help="A self-hosted voice assistant that speaks the OpenAI Realtime protocol.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(bench, name="bench")
app.add_typer(data, name="data")


@app.command()
def serve(
    port: Annotated[int | None, Option(help="Default: 8000. 0 picks a free one.")] = None,
    host: Annotated[str | None, Option(help="Default: 127.0.0.1. Beyond loopback it needs an API key.")] = None,
    api_key: Annotated[str | None, Option(help="The key that callers must give.")] = None,
    allow_origin: Annotated[list[str] | None, Option(help="Another web origin that may call. Repeatable.")] = None,
    tls_cert: Annotated[Path | None, Option(help="Serve HTTPS with this PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its PEM private key. Default: in the same file.")] = None,
    model: ModelName = None,
    precision: Precision = None,
    think: Think = None,
    hear: Hear = None,
    detect: Detect = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_key: LlmKey = None,
    recogniser: RecogniserName = None,
    voice: VoiceName = None,
    device: Device = None,
    instructions: Annotated[str | None, Option(help="The system prompt, unless a call sets its own.")] = None,
    turn_log: Annotated[Path | None, Option(help="Append each turn's timings to this JSON Lines file.")] = None,
    mqtt: Annotated[str | None, Option(help="Publish each turn's timings: mqtt[s]://HOST[:PORT][/TOPIC].")] = None,
    mqtt_ca: Annotated[Path | None, Option(help="Trust these certificates for mqtts://, not the system's.")] = None,
    config: ConfigFile = None,
) -> None:
    """Serve the voice page and the Realtime socket."""
    flags = {name: value for name, value in locals().items() if name != "config"}
    from mindpace.runtime.config import load_config

    settings = load_config(config, **flags)
    from mindpace.runtime import server

    server.serve(settings)


@app.command()
def talk(
    question: Annotated[Path | None, Option("--in", help="Ask this recording instead of using the microphone.")] = None,
    answer: Annotated[Path | None, Option("--out", help="Where to save the answer to --in.")] = None,
    url: Annotated[str | None, Option(help="The server to call. Default: start one.")] = None,
    api_key: ClientKey = None,
) -> None:
    """Talk through the microphone, or answer one recording."""
    if question and answer:
        from mindpace.clients.file_talk import talk_file

        talk_file(question, answer, url, api_key)
    elif question or answer:
        raise MindpaceError("--in and --out go together")
    else:
        from mindpace.clients.live_talk import talk_live

        talk_live(url, api_key)


@app.command()
def say(
    out: Annotated[Path, Option(help="The audio file to write: .wav, .flac, .ogg or .mp3.")],
    text: Annotated[str | None, Argument(help="What to say. Default, or -: standard input.")] = None,
    file: Annotated[Path | None, Option("--in", help="Read this UTF-8 text file instead.")] = None,
    voice: VoiceName = None,
    style: Annotated[str, Option(help="neutral, calm, bright or urgent, until a tag such as [calm].")] = "neutral",
    pace: Annotated[float, Option(help="Times the speaker's own rate, 0.25 to 2.")] = 1,
    pitch: Annotated[float, Option(help="Semitones above the speaker's own, -6 to 6.")] = 0,
    liveliness: Annotated[float, Option(help="Times the swing of pitch and energy, 0 to 2.")] = 1,
    device: Device = None,
) -> None:
    """Speak a text into an audio file."""
    from mindpace.core.styles import Controls
    from mindpace.runtime.read_aloud import read_aloud

    controls = Controls(pace, pitch, liveliness)
    seconds = read_aloud(text, file, out, voice=voice, device=device or "cpu", style=style, controls=controls)
    print(f"Wrote {seconds:.1f} s of speech to {out}")


@app.command()
def train(
    recipe: Annotated[
        str, Argument(help="What to train: voice, align, pace, grpo, rlhf, reward-model, mgrd, llt, cord or hir-sdd.")
    ],
    out: Annotated[Path, Option(help="A new folder for the model, its checkpoints and its metrics.")],
    size: Annotated[Literal["tiny", "cpu", "paper"] | None, Option(help="Default: cpu.")] = None,
    data: Annotated[Path | None, Option(help="Your own data. Default: the recipe makes some.")] = None,
    model: Annotated[str | None, Option(help="The pretrained model that the recipe builds on.")] = None,
    start: Annotated[Path | None, Option("--from", help="Start from the weights of an earlier run.")] = None,
    seed: Annotated[int | None, Option(min=0, max=2**32 - 1, help="Default: 0.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    assignments: Annotated[list[str] | None, Option("--set", help="Change a setting: key=value. Repeatable.")] = None,
    latency_from: Annotated[
        str | None, Option(help="For grpo: a server's turn log or mqtt[s]:// topic, or `direct` to time rollouts here.")
    ] = None,
) -> None:
    """Train a model by a recipe."""
    options = {name: value for name, value in locals().items() if name != "recipe" and value is not None}
    from mindpace.training import recipes

    if options.pop("latency_from", None) is not None:
        options["assignments"] = [*(assignments or ()), f"latency_from={latency_from}"]
    recipes.train(recipe, **options)


app.command()(download)
app.command("eval")(evaluate)
app.command()(export)
app.command()(score)
app.command()(detect)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A transcript may hold what the terminal's encoding lacks.
    # Leave as on Ctrl-C, so that a converter or a server that this command started stops too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="mindpace")
    except MindpaceError as error:
        sys.exit(f"mindpace: {error}")
