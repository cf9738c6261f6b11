"""The `mindpace` command. Each subcommand imports what it needs when it runs, so that help is instant."""

import io
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from mindpace.errors import MindpaceError

app = typer.Typer(
    help="A self-hosted voice assistant that speaks the OpenAI Realtime protocol.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
bench = typer.Typer(help="Measure any Realtime server from the outside.", no_args_is_help=True)
app.add_typer(bench, name="bench")

UNMET_STATUS = 3  # Mistakes end with 1 or 2.

ClientKey = Annotated[str | None, Option(help="The server's API key.")]
Servers = Annotated[list[str] | None, Option(help="A server to measure. Repeatable. Default: start one.")]


@app.command()
def serve(
    port: Annotated[int | None, Option(help="Default: 8000. 0 picks a free one.")] = None,
    host: Annotated[str | None, Option(help="Default: 127.0.0.1. Beyond loopback it needs an API key.")] = None,
    api_key: Annotated[str | None, Option(help="The key that callers must give.")] = None,
    allow_origin: Annotated[list[str] | None, Option(help="Another web origin that may call. Repeatable.")] = None,
    model: Annotated[str | None, Option(help="A chat model: Hugging Face name or folder.")] = None,
    recogniser: Annotated[str | None, Option(help="A Moonshine or Whisper model: name or folder.")] = None,
    instructions: Annotated[str | None, Option(help="The system prompt, unless a call sets its own.")] = None,
    turn_log: Annotated[Path | None, Option(help="Append each turn's timings to this JSON Lines file.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings.")] = None,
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
def train(
    recipe: Annotated[str, Argument(help="What to train: voice.")],
    out: Annotated[Path, Option(help="A new folder for the model, its checkpoints and its metrics.")],
    size: Annotated[Literal["tiny", "cpu", "paper"] | None, Option(help="Default: cpu.")] = None,
    data: Annotated[Path | None, Option(help="Your own data. Default: the recipe makes some.")] = None,
    model: Annotated[str | None, Option(help="The pretrained model that the recipe builds on.")] = None,
    start: Annotated[Path | None, Option("--from", help="Start from the weights of an earlier run.")] = None,
    seed: Annotated[int | None, Option(min=0, max=2**32 - 1, help="Default: 0.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    assignments: Annotated[list[str] | None, Option("--set", help="Change a setting: key=value. Repeatable.")] = None,
) -> None:
    """Train a model by a recipe."""
    options = {name: value for name, value in locals().items() if name != "recipe" and value is not None}
    from mindpace.training import recipes

    recipes.train(recipe, **options)
    print(f"The model is in {out}")


@bench.command()
def latency(
    url: Servers = None,
    audio: Annotated[Path | None, Option(help="A folder of recordings. Default: built-in requests.")] = None,
    json: Annotated[Path | None, Option(help="Write the results, turn by turn, to this file.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the results in this image.")] = None,
    turns: Annotated[Literal["server", "manual"] | None, Option(help="Who ends each turn. Default: server.")] = None,
    turns_per_call: Annotated[int | None, Option(help="Default: 10.")] = None,
    instructions: Annotated[str | None, Option(help="The system prompt that every server gets.")] = None,
    listen: Annotated[float | None, Option(help="Seconds of each reply to hear. Default: 8.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds to wait for a reply. Default: 10.")] = None,
    limit: Annotated[int | None, Option(help="Use only the first so many cases.")] = None,
    api_key: ClientKey = None,
) -> None:
    """Time from the caller's last sound to the reply's first, with cut-offs, stalls and word error."""
    given = locals()
    names = ("turns", "turns_per_call", "instructions", "listen", "timeout")
    from mindpace.benchmarks.latency.calls import LatencySettings
    from mindpace.benchmarks.latency.run import bench_latency

    settings = LatencySettings(**{name: given[name] for name in names if given[name] is not None})
    bench_latency(
        url or (), audio=audio, json_path=json, plot_path=plot, api_key=api_key, limit=limit, settings=settings
    )


@bench.command()
def barge_in(
    url: Servers = None,
    out: Annotated[Path | None, Option(help="A folder for the reports. A stopped run resumes from it.")] = None,
    kind: Annotated[list[str] | None, Option(help="Only this kind of case, such as echo. Repeatable.")] = None,
    limit: Annotated[int | None, Option(help="At most so many cases of each kind from each source.")] = None,
    scenarios: Annotated[list[Path] | None, Option(help="A TOML file of your own cases. Repeatable.")] = None,
    audio: Annotated[list[Path] | None, Option(help="Add a folder of recordings. Repeatable.")] = None,
    recordings: Annotated[int, Option(help="How many to choose for each kind from each --audio.")] = 20,
    built_in: Annotated[bool | None, Option(help="Run the built-in cases. Default: unless --scenarios.")] = None,
    full_duplex: Annotated[Path | None, Option(help="Play this folder's input.wav files instead.")] = None,
    require: Annotated[list[str] | None, Option(help="A threshold, such as interruption=0.98. Repeatable.")] = None,
    eagerness: Annotated[Literal["low", "medium", "high"] | None, Option(help="Ask for this semantic_vad.")] = None,
    instructions: Annotated[str | None, Option(help="The system prompt that every server gets.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds to wait for an answer. Default: 5.")] = None,
    seed: Annotated[int | None, Option(help="Varies timing, levels and noises. Default: 0.")] = None,
    api_key: ClientKey = None,
) -> None:
    """Interruptions, backchannels, noise, echo, hesitations and one-word turns."""
    given = locals()
    names = ("eagerness", "instructions", "timeout", "seed")
    from mindpace.benchmarks.barge_in.full_duplex import bench_full_duplex
    from mindpace.benchmarks.barge_in.run import Selection, bench_barge_in
    from mindpace.benchmarks.barge_in.scenarios import BargeInSettings

    settings = BargeInSettings(**{name: given[name] for name in names if given[name] is not None})
    if full_duplex:
        if out is None or kind or scenarios or audio or built_in or require:
            raise MindpaceError("--full-duplex needs --out, and goes with no other choice of cases and no --require")
        bench_full_duplex(url or (), full_duplex, out, limit, api_key, settings)
        return
    selection = Selection(kind or (), scenarios or (), audio or (), built_in, recordings, limit)
    report = bench_barge_in(url or (), selection, out=out, require=require or (), api_key=api_key, settings=settings)
    if unmet := report.unmet():
        print(*unmet, sep="\n", file=sys.stderr)
        raise typer.Exit(UNMET_STATUS)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A transcript may hold what the terminal's encoding lacks.
    # Leave as on Ctrl-C, so that a converter or a server that this command started stops too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="mindpace")
    except MindpaceError as error:
        sys.exit(f"mindpace: {error}")
