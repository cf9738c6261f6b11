"""`mindpace train voice`: distils teachers' voices, or learns one from recordings with transcripts."""

import zlib
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from pydantic import Field, field_validator

from mindpace import checkpoints
from mindpace.articulation.choice import RVQ
from mindpace.articulation.design import KIND, NEUTRAL, SPACE, VERSION, Design, Shape
from mindpace.articulation.network import Network, load_network
from mindpace.articulation.piper_files import TEACHER, VOICE_FILES
from mindpace.articulation.rvq import SHIPPED
from mindpace.audio import Samples
from mindpace.errors import MindpaceError
from mindpace.training.loop import fit
from mindpace.training.run import Run
from mindpace.training.settings import LoopSettings, Size
from mindpace.training.state import as_arrays
from mindpace.training.voice import corpus, sources, texts
from mindpace.training.voice.examples import Example
from mindpace.training.voice.losses import Spoken, losses, phoneme_pitch
from mindpace.training.voice.teacher import LANGUAGE

RARE = 1 / 50_000  # A phoneme with a smaller share of the data is better said as a near one.


class Settings(LoopSettings):
    teachers: list[str] = Field([TEACHER, TEACHER, "john"], min_length=1)
    """Piper voices; one that is named twice says twice as much. Recordings are aligned against the first."""
    sentences: int = Field(ge=2)
    """What the teachers say in all."""
    copies: int = Field(2, ge=0)
    """Of each recording, at other pitches."""
    held_out: int = Field(100, ge=1)
    """Sentences, and at most a tenth of all."""
    shape: Shape = Shape()

    @field_validator("teachers")
    @classmethod
    def _known(cls, teachers: list[str]) -> list[str]:
        if unknown := set(teachers) - set(VOICE_FILES):
            raise ValueError(f"there is no teacher {min(unknown)!r}; use {', '.join(VOICE_FILES)}")
        return teachers


STARTS = {RVQ: SHIPPED}
SIZES: dict[Size, Settings] = {
    "tiny": Settings(
        sentences=24,
        teachers=[TEACHER],
        copies=0,
        shape=Shape(
            prosody_width=16, prosody_blocks=2, phoneme_width=16, phoneme_blocks=1, frame_width=32, frame_blocks=2
        ),
        steps=40,
        batch_size=4,
        learning_rate=1e-2,
        checkpoint_every=20,
    ),
    "cpu": Settings(
        sentences=9000,
        steps=10_000,
        batch_size=16,
        learning_rate=2e-3,
        warmup=0.02,
        weight_decay=0.25,
        betas=(0.9, 0.98),
        precision="bf16",
        log_every=50,
        checkpoint_every=500,
    ),
    "paper": Settings(
        sentences=200_000,
        teachers=[TEACHER, "john", "kristin", "bryce", "norman"],
        held_out=500,
        shape=Shape(prosody_width=256, phoneme_width=384, phoneme_blocks=4, frame_width=768, frame_blocks=10),
        steps=200_000,
        batch_size=64,
        learning_rate=1e-3,
        warmup=0.01,
        weight_decay=0.1,
        betas=(0.9, 0.98),
        precision="bf16",
        log_every=100,
        checkpoint_every=5000,
    ),
}


def train(run: Run[Settings]) -> None:
    earlier = Design.read(run.start) if run.start else None
    codec = corpus.checked_codec(run.model or (earlier.codec if earlier else "mimi"))
    if earlier and earlier.codec != codec:
        raise MindpaceError(f"the voice in {run.start} speaks through the codec {earlier.codec!r}, not {codec!r}")
    with run.accelerator.main_process_first():
        by_speaker = corpus.build(_sources(run), codec)
    order = [*run.settings.teachers, *by_speaker]  # The first teacher becomes the default speaker.
    by_speaker = {name: by_speaker[name] for name in order if by_speaker.get(name)}
    examples, held_out = _split(by_speaker, run.settings.held_out)
    design = _design(by_speaker, run.settings.shape, codec, earlier)
    network = Network(design)
    if run.start and earlier:
        network.load_state_dict(_inherited(run.start, earlier, design))
    else:
        network.acoustics.centre.copy_(torch.from_numpy(_some_latents(by_speaker).mean(axis=0)))
    loss = partial(losses, design, run.device)

    def export() -> None:
        checkpoints.save(run.out, KIND, VERSION, design.model_dump(), as_arrays(network, np.float16))

    def evaluate() -> dict[str, float]:
        return {name: mean.item() for name, mean in loss(network, held_out).items()}

    fit(run, network, examples, loss, evaluate=evaluate, export=export, length=lambda each: len(each[1].latents))


def _sources(run: Run[Settings]) -> list[sources.Source]:
    settings = run.settings
    if run.data and (transcripts := texts.read_transcripts(run.data)):
        return sources.recordings(transcripts, run.data.name, settings.teachers[0], settings.copies, run.seed)
    lines = texts.script(texts.read_sentences(run.data) if run.data else [], run.seed)
    return sources.lessons(islice(lines, settings.sentences), settings.teachers, run.seed)


def _split(by_speaker: dict[str, list[Example]], most: int) -> tuple[list[Spoken], list[Spoken]]:
    """A held-out sentence is in no training example, whoever says it and however."""
    spoken = [(speaker, example) for speaker, examples in enumerate(by_speaker.values()) for example in examples]
    sentences = sorted({example.phonemes.tobytes() for _, example in spoken}, key=lambda each: (zlib.crc32(each), each))
    if len(sentences) < 2:
        raise MindpaceError("a voice needs at least two different sentences with speech in them, since one is held out")
    held = set(sentences[: min(most, max(1, len(sentences) // 10))])
    return (
        [each for each in spoken if each[1].phonemes.tobytes() not in held],
        [each for each in spoken if each[1].phonemes.tobytes() in held],
    )


def _design(by_speaker: dict[str, list[Example]], shape: Shape, codec: str, earlier: Design | None) -> Design:
    """The speakers come from the data. So does the rest, unless the run starts from an earlier voice."""
    speakers = {
        "speakers": list(by_speaker),
        "pitches": [float(np.concatenate(list(map(phoneme_pitch, own))).mean()) for own in by_speaker.values()],
        "energies": [float(np.median(np.concatenate([each.energy for each in own]))) for own in by_speaker.values()],
    }
    if earlier:
        return earlier.model_copy(update=speakers)
    counts = Counter(chr(point) for own in by_speaker.values() for each in own for point in each.phonemes.tolist())
    symbols = {symbol for symbol, count in counts.items() if count > RARE * counts.total()} | {NEUTRAL, SPACE}
    latents = _some_latents(by_speaker)
    spreads = [float(np.sqrt(half.mean())) for half in np.split(latents.var(axis=0), 2)]
    fixed = {"shape": shape, "language": LANGUAGE, "codec": codec, "latent_width": latents.shape[1]}
    return Design.model_validate(speakers | fixed | {"symbols": "".join(sorted(symbols)), "spreads": spreads})


def _some_latents(by_speaker: dict[str, list[Example]]) -> Samples:
    return np.concatenate([each.latents for own in by_speaker.values() for each in own[:500]], dtype=np.float32)


def _inherited(folder: Path, earlier: Design, design: Design) -> dict[str, torch.Tensor]:
    """The earlier voice's weights. A new speaker starts as the earlier one who is nearest in pitch."""
    rows = [
        earlier.speakers.index(name)
        if name in earlier.speakers
        else np.abs(np.subtract(earlier.pitches, pitch)).argmin()
        for name, pitch in zip(design.speakers, design.pitches, strict=True)
    ]
    weights = load_network(folder).state_dict()
    return {name: tensor[rows] if name.endswith("speakers.weight") else tensor for name, tensor in weights.items()}
