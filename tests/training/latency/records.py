"""Turn records of a simulated server, whose costs are known."""

import json

import numpy as np

from mindpace.core.record import BeforeSound
from mindpace.training.latency.model import Work
from mindpace.training.latency.window import Window

FIXED_MS, TOKEN_MS, FORESEEN_MS, FORK_MS, WAIT_MS = 120, 15, 2, 40, 300


def work(thought, think="full", foreseen=0, input_tokens=60):
    before = BeforeSound(thought_tokens=thought, foreseen_tokens=foreseen, reply_tokens=3, phrase_ms=400)
    return Work(think, input_tokens, before)


def records(count, seed=0, thoughts=(0, 60), token_ms=TOKEN_MS, stalls=0.0):
    """The work has 5% of noise and the wait 10%. A share of the turns stalls for seconds."""
    random = np.random.default_rng(seed)
    for index in range(count):
        think, thought = str(random.choice(["full", "think-first"])), int(random.integers(*thoughts))
        foreseen = int(random.integers(thought + 1)) if random.random() < 0.3 else 0
        ready = FIXED_MS + token_ms * (thought - foreseen + 3) + FORESEEN_MS * foreseen
        ready = (ready + FORK_MS * (think != "full" and thought > 0)) * random.lognormal(0, 0.05)
        ready += 5000 * (random.random() < stalls)
        left = max(ready, WAIT_MS * random.lognormal(0, 0.1))
        yield {
            "version": 1,
            "time": "2027-01-04T12:00:00Z",
            "call_id": "sess_1",
            "response_id": f"resp_{seed}_{index}",
            "turn": index + 1,
            "source": "speech",
            "status": "completed",
            "first_packet_ms": left,
            "stages_ms": {"generate": ready, "wait": left - ready},
            "longest_stall_ms": 0,
            "audio_ms": 2000,
            "input_tokens": int(random.integers(50, 70)),
            "output_tokens": thought + 20,
            "think": think,
            "thought_tokens": thought,
            "before_sound": work(thought, think, foreseen).before.model_dump(),
        }


def lines(count, **options):
    return [json.dumps(record).encode() + b"\n" for record in records(count, **options)]


def turns(count, **options):
    window = Window()
    for line in lines(count, **options):
        window.add(line)
    return window.turns()
