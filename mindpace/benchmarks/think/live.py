"""Puts a problem to a server in real time, on a call of its own, and times the reply."""

from dataclasses import replace

from mindpace.audio.formats import resample
from mindpace.benchmarks.caller import Caller, caller_on
from mindpace.benchmarks.cases import RATE, Case
from mindpace.benchmarks.latency.turns import Exchange, Turn, score_turn, sounded_at
from mindpace.benchmarks.servers import Configure, dial
from mindpace.benchmarks.think.problems import Problem
from mindpace.benchmarks.think.results import Result
from mindpace.benchmarks.timeline import Timeline, in_ms
from mindpace.clients.events import ReplyDone, ReplyStarted, ReplyThought
from mindpace.clients.realtime import Call, CallFailed
from mindpace.core.thinking import Mode
from mindpace.errors import MindpaceError
from mindpace.training.evaluation.answering import REPLY_TOKENS
from mindpace.training.evaluation.scoring import Reply, stated_number
from mindpace.training.rows import Row

LEAD_IN_SECONDS = 0.1
POLL_SECONDS = 0.02
PATIENCE_SECONDS = 20.0  # For the next event. A whole thought may pass before the first.
LONGEST_REPLY_SECONDS = 180.0


async def configure(call: Call, mode: Mode) -> None:
    await call.configure(think=mode, thoughts=True)
    if (call.session.get("mindpace") or {}).get("think") != mode:
        raise MindpaceError("the server has no think modes; this benchmark needs mindpace")
    await call.update_session({"max_output_tokens": REPLY_TOKENS})


async def ask(url: str, api_key: str | None, problem: Problem, mode: Mode) -> Result:
    return judge(problem.row, mode, await put(url, api_key, problem.case, lambda call: configure(call, mode)))


async def put(url: str, api_key: str | None, case: Case, prepare: Configure, *, push_to_talk: bool = False) -> Exchange:
    """A server that cannot be reached raises, so that the problem is asked again by the next run."""
    async with (
        dial(url, api_key, prepare, PATIENCE_SECONDS) as call,
        caller_on(call, push_to_talk=push_to_talk) as caller,
    ):
        await caller.wait(LEAD_IN_SECONDS)
        voiced_until = caller.say(resample(case.samples, RATE, call.input_format.rate)) + case.voiced_seconds
        try:
            failure = await _hear_out(caller, voiced_until)
        except CallFailed as error:
            failure = str(error)
    return Exchange(case, caller.timeline, voiced_until, failure, caller.lag)


def last_reply(exchange: Exchange) -> tuple[Reply, Turn, Timeline]:
    """After a cut-off the caller talks on, so the last reply is the one that is scored and timed."""
    last = exchange.timeline.since(max((at for at, _ in exchange.timeline.of_kind(ReplyStarted)), default=0))
    turn = score_turn(replace(exchange, timeline=last), call=1, position=1)
    thought = "".join(event.text for _, event in last.of_kind(ReplyThought))
    finished = any(done.status == "completed" for _, done in last.of_kind(ReplyDone))
    return Reply(turn.reply, thought, cut_short=not finished, failure=turn.failure), turn, last


def judge(row: Row, mode: Mode, exchange: Exchange) -> Result:
    whole = score_turn(exchange, call=1, position=1)
    reply, turn, last = last_reply(exchange)
    stated = None if reply.cut_short else stated_number(row, turn.reply)
    answer_ms = None
    if stated and turn.first_packet_ms is not None:
        answer_ms = max(turn.first_packet_ms, in_ms(sounded_at(last, stated.start) - exchange.voiced_until))
    return replace(
        Result.of("live", mode, row, whole.transcript or "", reply),
        cut_off=whole.outcome == "cut_off",
        first_packet_ms=turn.first_packet_ms,
        answer_ms=answer_ms,
        longest_stall_ms=max(turn.stalls_ms, default=0.0),
    )


async def _hear_out(caller: Caller, voiced_until: float) -> str | None:
    """Wait until a reply ends after the question has. What is still to play by then is already on the timeline."""
    await caller.wait(max(0, voiced_until - caller.now))
    while True:
        await caller.wait(POLL_SECONDS)
        since = caller.timeline.since(voiced_until)
        if not caller.call.replying and any(done.status != "cancelled" for _, done in since.of_kind(ReplyDone)):
            return None
        if caller.now - max((at for at, _ in since.events), default=voiced_until) > PATIENCE_SECONDS:
            return "the server fell silent"
        if caller.now - voiced_until > LONGEST_REPLY_SECONDS:
            return "the reply never ended"
