"""One run of a recipe: what was asked for, and the folder that it fills."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Generic

import torch
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from accelerate.utils import InitProcessGroupKwargs, set_seed
from filelock import FileLock, Timeout

from mindpace import atomic, checkpoints
from mindpace.checkpoints import Json
from mindpace.errors import MindpaceError
from mindpace.training.settings import LoopSettings, Settings, Size, changed, flattened, validated

RECORD, KIND, VERSION = "run.json", "training run", 1
LOCK = ".lock"
CHANGEABLE = {*LoopSettings.model_fields, "at_once", "latency_from", "url"}  # By a resumed run, in any stage.
PATIENCE = timedelta(days=1)  # The other processes wait while the first makes data.


@dataclass(frozen=True)
class Options:
    """The command line. What is None has its default, or in a resumed run the value that the run began with."""

    out: Path
    size: Size | None = None
    data: Path | None = None
    model: str | None = None
    start: Path | None = None
    seed: int | None = None
    resume: bool = False
    assignments: Sequence[str] = ()


@dataclass(frozen=True)
class Run(Generic[Settings]):
    settings: Settings
    size: Size
    seed: int
    out: Path
    data: Path | None
    model: str | None
    start: Path | None
    """The checkpoint that `--from` names."""
    accelerator: Accelerator

    @property
    def device(self) -> torch.device:
        return torch.device(self.accelerator.device)


AnyRun = Run[Any]


def execute(
    recipe: str, sizes: Mapping[Size, Settings], train: Callable[[Run[Settings]], None], options: Options
) -> None:
    record, settings = _decide(recipe, sizes, options)
    if missing := set(settings.trackers) - (installed := set(map(str, get_available_trackers()))):
        raise MindpaceError(f"tracker {min(missing)!r} is not installed; found: {', '.join(installed) or 'none'}")
    if settings.threads:
        torch.set_num_threads(settings.threads)
    accelerator = Accelerator(
        mixed_precision="no",
        log_with=[*settings.trackers] or None,
        project_dir=options.out,
        kwargs_handlers=[InitProcessGroupKwargs(timeout=PATIENCE)],
    )
    data, start = (record[key] and Path(record[key]) for key in ("data", "from"))
    run = Run(settings, record["size"], record["seed"], options.out, data, record["model"], start, accelerator)
    with ExitStack() as stack:
        accelerator.wait_for_everyone()  # Each process has seen the folder as it was before this run.
        if accelerator.is_main_process:
            stack.enter_context(_claimed(options.out, record))
        accelerator.wait_for_everyone()
        accelerator.init_trackers(recipe, {key: str(value) for key, value in flattened(record).items()})
        set_seed(run.seed)
        train(run)
        made = "model" if (options.out / checkpoints.DESCRIPTION).exists() else "data"
        accelerator.print(f"The {made} is in {options.out}")
        accelerator.end_training()


def _decide(recipe: str, sizes: Mapping[Size, Settings], options: Options) -> tuple[Json, Settings]:
    """All that the result depends on, as `run.json` keeps it, and the settings among that."""
    asked = {
        "recipe": recipe,
        "size": options.size,
        "seed": options.seed,
        "data": _existing("--data", options.data),
        "model": options.model,
        "from": _existing("--from", options.start),
    }
    earlier = _earlier_run(options)
    record: Json = earlier or dict.fromkeys(asked) | {"size": "cpu", "seed": 0}
    record = record | {key: value for key, value in asked.items() if value is not None}
    settings = sizes[record["size"]]
    if earlier:
        _refuse_changes(options.out, earlier, record)
        settings = validated(type(settings), earlier["settings"])
    settings = changed(settings, options.assignments)
    record["settings"] = settings.model_dump(mode="json")
    if earlier:
        now = flattened(record["settings"])
        own = {key: value for key, value in now.items() if key.rpartition(".")[2] not in CHANGEABLE}
        _refuse_changes(options.out, earlier["settings"], own)
    return record, settings


def _existing(flag: str, path: Path | None) -> str | None:
    if path and not path.exists():
        raise MindpaceError(f"{flag} {path} does not exist")
    return str(path.resolve()) if path else None


def _earlier_run(options: Options) -> Json | None:
    out = options.out
    try:
        used = out.exists() and (not out.is_dir() or bool(_contents(out)))
    except OSError as error:
        raise MindpaceError(f"cannot use {out}: {error.strerror}") from error
    if used and not options.resume:
        raise MindpaceError(f"{out} already exists: add --resume to go on with its run, or choose another --out")
    if options.resume and not used and os.environ.get("RANK", "0") == "0":
        print(f"{out} holds nothing to resume, so the run starts from the beginning", file=sys.stderr)
    return checkpoints.read_config(out, KIND, VERSION, RECORD) if used else None


def _refuse_changes(out: Path, before: Json, now: Json) -> None:
    began = before | flattened(before)  # With the sections themselves, since one may be set to null.
    for key, value in flattened(now).items():
        if began.get(key, value) != value:
            raise MindpaceError(f"the run in {out} has {key} {began[key]!r}, so it cannot resume with {value!r}")


@contextmanager
def _claimed(out: Path, record: Json) -> Iterator[None]:
    """Keep other runs out of the folder. A run that fails with nothing to show leaves it free for the next try."""
    existed, lock = out.exists(), FileLock(out / LOCK, timeout=0)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise MindpaceError(f"another run is writing to {out}") from error
    except OSError as error:
        raise MindpaceError(f"cannot write {out}: {error.strerror}") from error
    try:
        atomic.write(out / RECORD, checkpoints.describe(KIND, VERSION, record).encode())
        yield
    finally:
        lock.release()
        (out / LOCK).unlink(missing_ok=True)
        if _contents(out) == {RECORD}:
            (out / RECORD).unlink()
            if not existed and not any(out.iterdir()):
                out.rmdir()


def _contents(out: Path) -> set[str]:
    """Without the lock and the scratch files that a killed run leaves."""
    return {path.name for path in out.glob("*") if path.name != LOCK and not path.name.startswith(atomic.SCRATCH)}
