"""`mindpace bench listening`: asks rows over live calls, so that the server finds the speech and its words itself."""

import asyncio
from pathlib import Path

from mindpace.audio.files import prepare_output, read_audio
from mindpace.clients.events import CallerTranscript, ReplyDone, ReplyText, ServerError
from mindpace.clients.local_server import as_arguments, given_or_local_server
from mindpace.clients.realtime import connect
from mindpace.errors import MindpaceError
from mindpace.training.evaluation.questions import asked, read_questions
from mindpace.training.evaluation.report import Answered, Scores
from mindpace.training.evaluation.run import score_answers
from mindpace.training.evaluation.scoring import Reply
from mindpace.training.rows import Row

PATIENCE = 120  # Seconds for one row.
LONGEST_REPLY = 48  # Tokens.


def bench_listening(
    data: str,
    url: str | None,
    api_key: str | None,
    out: Path | None,
    limit: int | None,
    model: str | None = None,
    hear: bool = True,
) -> Scores:
    rows = read_questions(data)[:limit]
    if unfit := [row for row in rows if row.tools or any(turn.role != "user" for turn in asked(row))]:
        raise MindpaceError(f"row {unfit[0].id!r} has tools or earlier replies: score it with `mindpace eval`")
    if out:
        prepare_output(out, (".json",))
    if url and model:
        raise MindpaceError("--model is for a server that is started here, and does not go with --url")
    flags = {"model": model, "hear": hear}
    with given_or_local_server(url, api_key, *as_arguments(flags)) as (address, key):
        settings: dict[str, object] = {"data": data, "live": True, **({} if url else flags)}
        return score_answers(rows, lambda row: asyncio.run(_ask(row, address, key)), out, settings)


async def _ask(row: Row, url: str, api_key: str | None) -> Answered:
    """One call, with manual turns, sent as fast as it goes. The reply comes in writing."""
    heard, text = "", ""
    try:
        async with asyncio.timeout(PATIENCE), connect(url, api_key) as call:
            await call.configure(instructions=row.instructions, manual_turns=True)
            for turn in asked(row):
                if turn.audio:
                    await call.send_audio(read_audio(turn.audio, call.input_format.rate))
                    await call.commit()
                else:
                    await call.send_text(turn.content)
            await call.create_response(output_modalities=["text"], max_output_tokens=LONGEST_REPLY)
            async for event in call:
                match event:
                    case CallerTranscript():
                        heard = event.text
                    case ReplyText():
                        text += event.text
                    case ServerError():
                        return Answered(row, heard, Reply(text, failure=event.message))
                    case ReplyDone(status=status, reason=reason):
                        failure = reason or status if status in ("failed", "cancelled") else None
                        return Answered(row, heard, Reply(text, cut_short=status == "incomplete", failure=failure))
    except TimeoutError:
        pass
    return Answered(row, heard, Reply(text, failure="the reply did not end"))
