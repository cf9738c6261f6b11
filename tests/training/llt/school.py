"""A mock server that plays every teacher, and recordings to ask it about."""

import json
import threading
from contextlib import contextmanager, suppress

from mindpace.audio.files import write_audio
from mindpace.training import recipes
from mindpace.training.rows import Row, Turn, write_rows
from tests.formulation.mock_llm import Handler, Refusal, mock_llm, says
from tests.scripted import tones

PREPARE = "stages=describe,right,harder,wrong,continue"
THOUGHT = "The pitch is high."
# By a phrase of the prompt that each replies to.
REPLIES = {
    "Describe this recording": "A beep in a room.",
    "This is the spectrogram": "One flat line.",
    "Write a short line": f"Thought: {THOUGHT}\nReply: It is high.",
    "Write a long line": "Thought: The pitch is high.\nAnd it stays so.\nReply: It is high.",
    "Write a harder question": (
        "Question: And at the very end?\nChoices: high | low\nThought: The last tone is high.\n"
        "Reply: It is high.\nAnswer: High"
    ),
    "who mishears": "Thought: The pitch is low.\nReply: It is low.",
    "Go on from those words": "<think>A draft.</think>Continuation: The description says a high tone.\nReply: High.",
    "Judge three things": "Audible: yes\nCorrect: yes\nLogical: yes",
}


class Teaching(Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((body, self.headers["Authorization"]))
        reply = self.server.reply(json.dumps(body["messages"][-1]["content"]))
        if isinstance(reply, Refusal):
            return self._whole(reply.status, reply.body)
        with suppress(ConnectionError):
            return self._play(says(reply) if isinstance(reply, str) else reply)


@contextmanager
def school():
    with mock_llm() as server:
        server.RequestHandlerClass, server.replies = Teaching, dict(REPLIES)
        server.reply = lambda prompt: next(reply for phrase, reply in server.replies.items() if phrase in prompt)
        yield server


def gathering(server, count):
    """The first so many requests get no reply until all of them have come."""
    barrier, places, reply = threading.Barrier(count, timeout=30), threading.Semaphore(count), server.reply

    def together(prompt):
        if places.acquire(blocking=False):
            barrier.wait()
        return reply(prompt)

    server.reply = together
    return barrier


def question(folder, index, *, worked=True, **fields):
    folder.mkdir(exist_ok=True)
    write_audio(path := folder / f"{index}.wav", tones("0.2 hello 0.3 station 0.1", 16_000), 16_000)
    asked = Turn(role="user", audio=path), Turn(role="user", content=f"Is number {index} high or low?")
    reply = [Turn(role="assistant", thought=THOUGHT, content="It is high.")] * worked
    return Row(id=f"q{index}", messages=(*asked, *reply), answer="high", choices=("high", "low"), **fields)


def write_questions(folder, count):
    """The first has only its answer."""
    write_rows(folder / "rows.jsonl", [question(folder, index, worked=index > 0) for index in range(count)])
    return folder


def llt(out, *assignments, **options):
    assignments = ["threads=1", "description.word_timer=", *assignments]
    recipes.train("llt", out=out, assignments=assignments, **{"size": "tiny"} | options)


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def counts(out, stage):
    return json.loads((out / "stages" / f"{stage}.counts.json").read_text())["config"]
