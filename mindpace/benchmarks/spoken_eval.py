"""`mindpace eval --url`: says each question to a Realtime server in real time, and times and scores the reply."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mindpace.audio.files import read_audio
from mindpace.audio.formats import resample
from mindpace.benchmarks.cases import RATE, Case
from mindpace.benchmarks.latency.turns import score_turn
from mindpace.benchmarks.servers import check_server, server_name
from mindpace.benchmarks.think import live
from mindpace.benchmarks.think.problems import spoken
from mindpace.clients.realtime import Call
from mindpace.core import clock
from mindpace.core.thinking import Mode
from mindpace.errors import MindpaceError
from mindpace.formulation.recogniser import Recogniser
from mindpace.training.evaluation.exam import Exam
from mindpace.training.evaluation.items import Item
from mindpace.training.evaluation.questions import asked
from mindpace.training.evaluation.report import Answered, Scores
from mindpace.training.evaluation.results import Timing
from mindpace.training.rewards.content import heard_in
from mindpace.training.rows import Faults, Row, Turn


@dataclass(frozen=True)
class Session:
    """What the server is asked for. None leaves it to the server, and `turns` to the set."""

    turns: Literal["server", "manual"] | None = None
    think: Mode | None = None
    instructions: str | None = None
    max_tokens: int | None = None
    recogniser: str | None = None
    """Transcribes the reply's sound, which is then scored in place of the server's own transcript."""

    async def configure(self, call: Call) -> None:
        thinks = "mindpace" in call.session  # Another server may refuse fields that it does not know.
        if self.think and not thinks:
            raise MindpaceError("the server has no think modes; --think needs mindpace")
        manual = self.turns == "manual"
        await call.configure(
            instructions=self.instructions, manual_turns=manual, think=self.think, thoughts=thinks or None
        )
        if self.max_tokens:
            await call.update_session({"max_output_tokens": self.max_tokens})


def evaluate_spoken(
    exam: Exam, url: str, api_key: str | None, session: Session, recogniser: Recogniser | None = None
) -> Scores:
    session = replace(session, turns=session.turns or ("manual" if exam.items[0].clip else "server"))
    manual = session.turns == "manual"
    _check(exam.items, manual=manual)
    asyncio.run(check_server(url, api_key, session.configure))
    unrecorded = [_alone(item, _said(item)) for item in exam.items if _said(item).audio is None]
    made = {problem.case.transcript: problem.case for problem in spoken(unrecorded)}

    def answer(item: Item) -> tuple[Answered, dict[str, Answered]]:
        turn = _said(item)
        case = _recorded(item, manual=manual) if turn.audio else made[turn.content]
        if manual:  # The turn ends when the button is let go.
            case = replace(case, voiced_seconds=len(case.samples) / RATE)
        return asyncio.run(_ask(url, api_key, session, item, case, recogniser)), {}

    return exam.take(answer, {"server": server_name(url), **vars(session)})


async def _ask(
    url: str, api_key: str | None, session: Session, item: Item, case: Case, recogniser: Recogniser | None
) -> Answered:
    row, said = item.row, _said(item)

    async def prepare(call: Call) -> None:
        own = session if row.instructions is None else replace(session, instructions=row.instructions)
        await own.configure(call)
        for turn in asked(row):
            if turn is not said:
                await call.send_text(turn.content)

    exchange = await live.put(url, api_key, case, prepare, push_to_talk=session.turns == "manual")
    whole = score_turn(exchange, call=1, position=1)
    reply, turn, last = live.last_reply(exchange)
    if last.first_heard() is None:
        reply = replace(reply, failure=reply.failure or "no reply was heard")
    elif recogniser:
        sound = resample(np.concatenate([each.samples for each in last.played]), last.played[0].rate, clock.RATE)
        reply = replace(reply, text=await asyncio.to_thread(heard_in, recogniser, sound))
    wording = None if whole.transcript is None else item.wording or case.transcript
    timing = Timing(turn.first_packet_ms, whole.outcome == "cut_off", max(turn.stalls_ms, default=0.0), wording)
    return Answered(row, whole.transcript or "", reply, timing)


def _check(items: Sequence[Item], *, manual: bool) -> None:
    with Faults() as faults:
        for item in items:
            with faults.at(f"row {item.row.id!r}"):
                turns = asked(item.row)
                if item.row.tools or any(turn.role != "user" for turn in turns):
                    raise MindpaceError("it has tools or earlier replies, which --url cannot ask")
                if sum(turn.audio is not None for turn in turns) > 1:
                    raise MindpaceError("it has several recordings, and --url says one")
                if _said(item).audio and not manual:
                    _recorded(item, manual=False)


def _said(item: Item) -> Turn:
    """The turn that is spoken and timed. The others are typed before it."""
    turns = asked(item.row)
    return next((turn for turn in turns if turn.audio), turns[-1])


def _alone(item: Item, turn: Turn) -> Row:
    return Row(id=item.row.id, messages=(turn,))


def _recorded(item: Item, *, manual: bool) -> Case:
    turn = _said(item)
    if manual and turn.audio:  # It need not hold speech.
        return Case(item.row.id, read_audio(turn.audio, RATE), 0, turn.content or None)
    return spoken([_alone(item, turn)])[0].case
