"""`mindpace bench`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from mindpace.cli.options import ClientKey, Device, Hear, ModelName, Precision, VoiceName
from mindpace.errors import MindpaceError, needing_extra

bench = typer.Typer(help="Measure any Realtime server from the outside, or the voice and codec.", no_args_is_help=True)

UNMET_STATUS = 3  # Mistakes end with 1 or 2.
SERVE_FLAGS = ("model", "precision", "hear", "device", "config")

Servers = Annotated[list[str] | None, Option(help="A server to measure. Repeatable. Default: start one.")]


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
    repeat: Annotated[int, Option(help="Go through the cases so many times.")] = 1,
    eagerness: Annotated[
        list[str] | None, Option(help="Measure the last server again with this semantic_vad. Repeatable.")
    ] = None,
    alternate: Annotated[bool, Option("--alternate", help="Let the servers take turns, a call each.")] = False,
    api_key: ClientKey = None,
) -> None:
    """Time from the caller's last sound to the reply's first, with cut-offs, stalls and word error."""
    given = locals()
    names = ("turns", "turns_per_call", "instructions", "listen", "timeout")
    from mindpace.benchmarks.latency.calls import LatencySettings
    from mindpace.benchmarks.latency.run import bench_latency

    settings = LatencySettings(**{name: given[name] for name in names if given[name] is not None})
    bench_latency(
        url or (),
        audio=audio,
        json_path=json,
        plot_path=plot,
        api_key=api_key,
        limit=limit,
        repeat=repeat,
        eagerness=given["eagerness"] or (),
        alternate=alternate,
        settings=settings,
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


@bench.command()
def think(
    out: Annotated[Path, Option(help="A folder for the results. Later runs add what it lacks.")],
    mode: Annotated[list[str] | None, Option(help="Only this mode, such as speak-first. Repeatable.")] = None,
    simulated: Annotated[
        int | None, Option(min=0, help="Problems to score on a simulated clock. Default: all.")
    ] = None,
    live: Annotated[int, Option(min=0, help="Problems to time over a socket.")] = 40,
    data: Annotated[str, Option(help="Your own problems, as a JSON Lines file or a folder.")] = "problems",
    url: Annotated[str | None, Option(help="The server to time. Default: start one.")] = None,
    api_key: ClientKey = None,
    model: ModelName = None,
    precision: Precision = None,
    hear: Hear = None,
    device: Device = None,
    config: Annotated[Path | None, Option(help="A TOML file of the server's settings.")] = None,
) -> None:
    """Accuracy, first packet and time to the answer on spoken word problems, for each way of thinking."""
    given = locals()
    from mindpace.benchmarks.think.run import Plan, bench_think

    plan = Plan(data, given["mode"] or Plan.modes, simulated, live)
    bench_think(out, plan, {name: given[name] for name in SERVE_FLAGS}, url, api_key)


@bench.command()
def listening(
    data: Annotated[str, Argument(help="Rows with audio, as `mindpace data listening` writes them.")],
    url: Annotated[str | None, Option(help="The server to call. Default: start one.")] = None,
    json: Annotated[Path | None, Option(help="Write the scores and every reply to this file.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Use only the first so many rows.")] = None,
    api_key: ClientKey = None,
    model: ModelName = None,
    hear: Annotated[bool, Option(help="Whether the server that is started here listens.")] = True,
) -> None:
    """Ask questions about how speech sounds, over live calls."""
    from mindpace.training.listening.live import bench_listening

    bench_listening(data, url, api_key, json, limit, model, hear)


@bench.command()
def memory(
    calls: Annotated[int, Option(help="How many calls to make.")] = 200,
    silence_minutes: Annotated[int, Option(help="Minutes of silence to send in one call.")] = 60,
    audio: Annotated[Path | None, Option(help="A folder of recordings. Default: built-in requests.")] = None,
    json: Annotated[Path | None, Option(help="Write the results to this file.")] = None,
) -> None:
    """Memory, threads and open files over many calls and a long silence."""
    from mindpace.benchmarks.memory import bench_memory

    bench_memory(calls, silence_minutes, audio=audio, json_path=json)


@bench.command()
def voice(
    voice: VoiceName = "rvq",
    part: Annotated[list[str] | None, Option(help="Only this part: gate, controls or timing. Repeatable.")] = None,
    limit: Annotated[int | None, Option(help="Use only the first so many sentences.")] = None,
    json: Annotated[Path | None, Option(help="Write the results, with what was heard, to this file.")] = None,
    whole: Annotated[bool, Option("--whole", help="Speak each sentence as one phrase, as `say` does.")] = False,
    device: Device = None,
) -> None:
    """A voice's word error, sound, controls and first audio, beside Piper's."""
    with needing_extra("bench"):
        from mindpace.benchmarks.voice.run import bench_voice

    bench_voice(voice or "rvq", parts=part or (), limit=limit, json_path=json, device=device or "cpu", whole=whole)


@bench.command()
def codec(
    model: Annotated[str, Option(help="mimi, or a folder in transformers' format.")] = "mimi",
    device: Annotated[Literal["cpu", "cuda"], Option(help="Where the decoders run.")] = "cpu",
    threads: Annotated[int, Option(min=1, help="Threads for each decoder.")] = 2,
    steps: Annotated[int, Option(min=1, help="Frames to time with each decoder.")] = 100,
    random_weights: Annotated[bool, Option("--random-weights", help="Download nothing.")] = False,
    moshi_python: Annotated[Path | None, Option(help="The python of an environment that has moshi.")] = None,
    out: Annotated[Path | None, Option("--json", help="Write the results to this file.")] = None,
) -> None:
    """Time one streamed codec frame beside other decoders."""
    options = dict(locals())
    from mindpace.benchmarks.codec.run import run

    run(**options)


@bench.command()
def rollouts(
    model: Annotated[str, Option(help="A folder that `train` wrote, or a chat model.")] = "paced",
    questions: Annotated[int, Option(min=1, help="Groups in a batch.")] = 4,
    group_size: Annotated[int, Option(min=2, max=256, help="Rollouts in a group.")] = 8,
    repeats: Annotated[int, Option(min=1, help="Batches to time.")] = 3,
    device: Annotated[Literal["cpu", "cuda"], Option(help="Where the model runs.")] = "cpu",
) -> None:
    """Time training's rollouts beside transformers' generate."""
    with needing_extra("train"):
        from mindpace.benchmarks.rollouts import compare

    compare(model, questions, group_size, repeats, device)
