"""A case's row in the reports, and the folder that keeps rows and audio so that a stopped run can resume."""

import hashlib
import io
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import soundfile
from pydantic import TypeAdapter, ValidationError

from mindpace import atomic
from mindpace.audio import Samples
from mindpace.audio.files import prepare_output
from mindpace.audio.folders import read_text
from mindpace.benchmarks.barge_in.calls import Trial
from mindpace.benchmarks.barge_in.scenarios import BargeInSettings, Kind, Scenario, Source
from mindpace.benchmarks.barge_in.verdicts import Verdict
from mindpace.benchmarks.cases import RATE
from mindpace.benchmarks.reports import save_json
from mindpace.benchmarks.timeline import in_ms
from mindpace.clients.events import (
    CallerTranscript,
    Event,
    ReplyDone,
    ReplyStarted,
    ReplyText,
    ServerError,
    SpeechStarted,
    TurnCommitted,
)
from mindpace.errors import MindpaceError

FORMAT_VERSION = 1
OPUS_COMPRESSION = 0.97  # About 13 kbit/s a channel.
WAVEFORM_COLUMNS = 320


@dataclass(frozen=True)
class Result:
    """Times in seconds count from the start of the call, as its audio does."""

    case: str
    kind: Kind
    source: Source
    verdict: Verdict
    text: str = ""
    echo: str = ""
    attempts: int = 0
    seconds: float = 0.0
    clip: tuple[float, float] | None = None
    transcript: str | None = None
    events: list[tuple[float, str]] = field(default_factory=list)
    microphone_lag_ms: float = 0.0
    audio: str | None = None
    """A stereo file under the results' folder: the microphone on the left, the loudspeaker on the right."""
    waveforms: list[str] = field(default_factory=list)
    """Each channel's peaks, a byte a column, in hexadecimal."""


class Store:
    def __init__(self, folder: Path, settings: BargeInSettings) -> None:
        self.folder = folder
        path, wanted = folder / "settings.json", {"format_version": FORMAT_VERSION, **asdict(settings)}
        prepare_output(path)
        if not path.exists():
            save_json(path, wanted)
        try:
            found = TypeAdapter(dict[str, object]).validate_json(read_text(path))
        except ValidationError as error:
            raise MindpaceError(f"{path} is damaged; give another --out") from error
        for key, value in wanted.items():
            if found.get(key) != value:
                cause = f"its results have {key} {found.get(key)!r}, and this run has {value!r}"
                raise MindpaceError(f"cannot resume in {folder}: {cause}; give another --out")

    def load(self, server: str, scenario: Scenario) -> Result | None:
        """None also for a file that a stopped run left half written."""
        try:
            return _RESULT.validate_json((self.folder / f"{_stem(server, scenario)}.json").read_bytes())
        except (OSError, ValidationError):
            return None

    def keep(self, server: str, scenario: Scenario, trial: Trial) -> Result:
        stem, take, channels = _stem(server, scenario), trial.take, (trial.microphone, trial.loudspeaker)
        result = Result(
            scenario.name,
            scenario.kind,
            scenario.source,
            trial.verdict,
            text=scenario.text,
            echo=str(scenario.echo or ""),
            attempts=trial.attempts,
            seconds=len(trial.microphone) / RATE,
            clip=None if take.clip_at is None else (take.clip_at + scenario.onset, take.clip_at + scenario.end),
            transcript=take.timeline.transcript(),
            events=_notable(take.timeline.events),
            microphone_lag_ms=in_ms(trial.microphone_lag),
            audio=f"{stem}.ogg" if len(trial.microphone) else None,
            waveforms=[_peaks(channel) for channel in channels],
        )
        if result.audio:
            coded, stereo = io.BytesIO(), np.clip(np.stack(channels, axis=1), -1, 1)
            soundfile.write(coded, stereo, RATE, format="OGG", subtype="OPUS", compression_level=OPUS_COMPRESSION)
            atomic.write(self.folder / result.audio, coded.getvalue())
        save_json(self.folder / f"{stem}.json", asdict(result))
        return result


_RESULT = TypeAdapter(Result)


def folder_name(server: str, address: str) -> str:
    """Addresses that differ only in their query, such as two models, are different servers."""
    return f"{_safe(server)}-{hashlib.sha256(address.encode()).hexdigest()[:6]}"


def _stem(server: str, scenario: Scenario) -> str:
    return f"cases/{server}/{_safe(scenario.name)}-{scenario.fingerprint}"


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "_", name)[:80]


def _peaks(samples: Samples) -> str:
    """On a square-root scale, where a faint echo still shows."""
    peaks = np.array([np.abs(column).max(initial=0) for column in np.array_split(samples, WAVEFORM_COLUMNS)])
    return bytes(np.rint(255 * np.sqrt(np.minimum(peaks, 1))).astype(np.uint8)).hex()


def _notable(events: list[tuple[float, Event]]) -> list[tuple[float, str]]:
    notable = []
    for at, event in events:
        match event:
            case SpeechStarted():
                line = "speech started"
            case TurnCommitted():
                line = "turn committed"
            case CallerTranscript(text=text):
                line = f"heard: {text}"
            case ReplyStarted(response_id):
                words = [e.text for _, e in events if isinstance(e, ReplyText) and e.response_id == response_id]
                line = f"reply started: {''.join(words)[:200]}".removesuffix(": ")
            case ReplyDone(status=status, reason=reason):
                line = f"reply {status}: {reason}".removesuffix(": ")
            case ServerError(message):
                line = f"error: {message}"
            case _:
                continue
        notable.append((round(at, 3), line))
    return notable
