"""Stand-ins for the four models, for tests that need to know exactly what is heard and said.

The caller's words are tones, one pitch for each word. Everything around the models is the real server.
"""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import httpx
import numpy as np
import trustme
from prometheus_client.parser import text_string_to_metric_families
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.recogniser import Transcript
from mindpace.runtime.app import create_app
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.runtime.server import http_server, listen
from mindpace.runtime.tls import tls_context

VOCABULARY = ["hello", "where", "is", "the", "station", "stop", "yeah", "penguins", "trains", "(cough)"]
PITCHES = {word: 500 + 250 * index for index, word in enumerate(VOCABULARY)}
WORD_SECONDS = 0.2
TEMPLATE = (
    "{% for m in messages %}{{ '<|start|>' + m.role + '\\n' + m.content + '<|end|>\\n' }}{% endfor %}"
    "{{ '<|start|>assistant\\n' }}"
)


def tones(text, rate=24_000):
    """Words, and pauses written as their length in seconds."""
    pieces = []
    for word in text.split():
        pitch, seconds = (PITCHES[word], WORD_SECONDS) if word in PITCHES else (0, float(word))
        pieces.append(0.3 * np.sin(2 * np.pi * pitch * np.arange(round(seconds * rate)) / rate))
    return np.concatenate(pieces).astype(np.float32)


class Loudness:
    def begin(self):
        return lambda window: float(window.std() > 0.02)


class ToneRecogniser:
    quick = True

    def __init__(self):
        self.before = lambda: None
        self.clips = []

    def transcribe(self, audio, draft):
        yield
        self.before()
        self.clips.append(audio)
        words, run = [], []
        for frame in audio[: len(audio) // 320 * 320].reshape(-1, 320):
            pitch = np.abs(np.fft.rfft(frame)).argmax() * 50 if frame.std() > 0.1 else 0
            run = [*run, pitch] if run[-1:] == [pitch] else [pitch]
            if len(run) == 4:
                words += [word for word in VOCABULARY[:-1] if PITCHES[word] == pitch]
        return Transcript(" ".join(words))


def byte_chat(template=TEMPLATE, special=()):
    """A real chat format, with one token for each byte."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|start|>", "<|end|>", *special])
    return ChatFormat(json.loads(tokenizer.to_str()), template, {})


def thinker(thought, opening, answer, direct="No idea."):
    """A reply for `ScriptedModel` in the manner of a paced model. `thought` has a line for each step."""

    def whole(text):
        lead, closed, _ = text.partition("</think>\n")
        if not closed:
            return f"<think>\n{thought}\n</think>\n{opening} {answer}"
        if lead == "<think>\n":
            return f"{lead}{closed}{direct}"
        return f"{lead}{closed}{opening}" if lead.endswith("...\n") else f"{lead}{closed}{opening} {answer}"

    return lambda message: whole


class ScriptedModel:
    """Spells out `reply`, a text or a function of the caller's last message. "is" and "the" never end a sentence.

    To think, that function gives another, from what is written so far to the whole of it. See `thinker`.
    """

    def __init__(self, capacity=4096):
        self.chat = byte_chat()
        self.capacity = capacity
        self.reply = "Fine, thanks."
        self.before = lambda said: None
        self.prompts = []
        self.computed = self.open_caches = 0

    def new_memory(self):
        self.open_caches += 1
        return ScriptedMemory(self)

    def next_token(self, tokens):
        start = self.chat.tokenizer.token_to_id("<|start|>")
        starts = [index for index, token in enumerate(tokens) if token == start]
        *history, (role, text) = [
            self.chat.tokenizer.decode(tokens[begin:end]).partition("\n")[::2]
            for begin, end in zip(starts, [*starts[1:], None], strict=True)
        ]
        if role != "assistant":
            return self.chat.encode(" ")[0] if text.split()[-1:] in (["is"], ["the"]) else self.chat.end_of_message
        history = [(role, text.strip()) for role, text in history]
        written = len(tokens) - starts[-1] - len("Sassistant\n")
        if not written:
            self.prompts.append(history)
        self.before(text)
        reply = self.reply(history[-1][1]) if callable(self.reply) else self.reply
        if not isinstance(reply, str):
            reply = reply(text)
        elif (lead := re.match(r"<think>\n.*</think>\n", text, re.DOTALL)) and not reply.startswith(lead[0]):
            reply = lead[0] + reply.partition("</think>")[2].lstrip()
        return [*self.chat.encode(reply)[written:], self.chat.end_of_message][0]


@dataclass
class ScriptedMemory:
    model: ScriptedModel
    tokens: list = field(default_factory=list)

    def forward(self, tokens, positions, visible, wanted):
        self.tokens[visible.shape[1] - len(tokens) :] = tokens
        assert len(self.tokens) == visible.shape[1] <= self.model.capacity
        assert (visible.sum(axis=1) - 1).tolist() == list(positions)
        logits = np.zeros((len(wanted), self.model.chat.tokenizer.get_vocab_size()), np.float32)
        for row, offset in zip(logits, wanted, strict=True):
            seen = [token for token in compress(self.tokens, visible[offset]) if isinstance(token, int)]
            if seen.count(seen[0]) > 1:
                row[self.model.next_token(seen)] = 30
        self.model.computed += len(tokens)
        return logits

    def move(self, slots, start):
        self.tokens[start:] = [self.tokens[slot] for slot in slots]

    def close(self):
        self.model.open_caches -= 1


class ToneVoice:
    """Each word is a fifth of a second at 440 Hz."""

    rate = 22_050
    speakers = ("ann", "bob")

    def __init__(self):
        self.said = []
        self.phrases = []
        self.before = lambda: None

    def begin(self, speaker):
        return ToneSpeech(self, speaker)


@dataclass
class ToneSpeech:
    voice: ToneVoice
    speaker: str
    planned: int = 0
    rendered: int = 0

    def add(self, words, following, controls):
        self.voice.before()
        self.voice.said += words
        self.voice.phrases.append((self.speaker, " ".join(words), controls))
        word = round(WORD_SECONDS / controls.pace * self.voice.rate)
        bounds = [self.planned + word * index for index in range(len(words) + 1)]
        self.planned = bounds[-1]
        return bounds

    def render(self, seconds):
        start, self.rendered = self.rendered, min(self.planned, self.rendered + round(seconds * self.voice.rate))
        return (0.3 * np.cos(2 * np.pi * 440 * np.arange(start, self.rendered) / self.voice.rate)).astype(np.float32)


@dataclass
class Scripted:
    url: str
    recogniser: ToneRecogniser
    model: ScriptedModel
    voice: ToneVoice
    records: list


def scripted_brains(capacity=4096):
    return Brains(Loudness(), ToneRecogniser(), ScriptedModel(capacity), ToneVoice())


@contextmanager
def scripted_server(capacity=4096, record=None, **settings):
    brains = scripted_brains(capacity)
    records = []
    config = Config(**{"instructions": "Be brief.", **settings})
    server = http_server(create_app(config, brains, record or records.append), tls_context(config))
    with listen("127.0.0.1", 0) as listener:
        url = f"127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            while not server.started and thread.is_alive():
                time.sleep(0.005)
            yield Scripted(url, brains.recogniser, brains.language_model, brains.voice, records)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def scripted_process(*flags, **environment):
    """`mindpace serve` itself with the scripted models, and the address that it prints."""
    code = (
        "from mindpace import cli; from mindpace.runtime import server; from tests.scripted import scripted_brains; "
        "server.load_brains = lambda config: scripted_brains(); cli.main()"
    )
    command = [sys.executable, "-c", code, "serve", "--port", "0", *flags]
    options = {"cwd": Path(__file__).parents[1], "env": os.environ | environment, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def certificate(folder):
    """The settings for TLS on loopback. A client must trust the folder's authority.pem."""
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    return {"tls_cert": folder / "cert.pem", "tls_key": folder / "key.pem"}


def scrape(url, key="none"):
    """A server's metrics, each by its name and its labels' values."""
    answer = httpx.get(f"http://{url}/metrics", headers={"Authorization": f"Bearer {key}"}, trust_env=False)
    text = answer.raise_for_status().text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}
