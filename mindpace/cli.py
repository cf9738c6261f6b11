"""The `mindpace` command. Each subcommand imports what it needs when it runs, so that help is instant."""

import io
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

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

ClientKey = Annotated[str | None, Option(help="The server's API key.")]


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


@bench.command()
def latency(
    url: Annotated[list[str] | None, Option(help="A server to measure. Repeatable. Default: start one.")] = None,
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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A transcript may hold what the terminal's encoding lacks.
    try:
        app(prog_name="mindpace")
    except MindpaceError as error:
        sys.exit(f"mindpace: {error}")
