"""The browser page in Chromium, with a WAV file as its microphone."""

import asyncio
import base64
import os
import re
import shutil
import socket
from contextlib import asynccontextmanager
from importlib.resources import files

import numpy as np
import pytest
import pytest_asyncio
import soundfile
import uvicorn
from playwright.async_api import async_playwright, expect
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from tests.scripted import certificate, scripted_server, thinker

RATE = 24_000
POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
STAGES = {"detect": 40, "recognise": 30, "prefill": 25, "generate": 40, "synthesise": 30, "wait": 47}
MARKUP = "<img src=x onerror=alert(1)><b>bold</b> &amp;"
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]

# Tests share one browser, since starting it takes longer than most of them.
pytestmark = pytest.mark.asyncio(loop_scope="module")


def tone(seconds, hertz=440, rate=RATE):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


@asynccontextmanager
async def chromium(microphone):
    executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    fake = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}%noloop"]
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=executable, args=OFFLINE + fake)
        yield browser
        await browser.close()


@asynccontextmanager
async def watched_page(browser, **options):
    """A page that may use the microphone, and fails the test if it logs an error."""
    async with await browser.new_context(permissions=["microphone"], **options) as context:
        page = await context.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        yield page
        # Chromium itself logs a refused handshake.
        assert [error for error in errors if not error.startswith("WebSocket connection to")] == []


class Mock:
    """Serves the page, and lets a test play the server's side of the call."""

    def __init__(self):
        self.url = ""
        self.key = None
        self.offered = []
        self.sessions = []
        self.audio = asyncio.Queue()
        self.events = asyncio.Queue()
        self.socket = None

    def app(self):
        static = StaticFiles(directory=str(files("mindpace.clients") / "page"), html=True)

        async def page(scope, receive, send):
            async def send_with_policy(message):
                if message["type"] == "http.response.start":
                    message["headers"].append((b"content-security-policy", POLICY.encode()))
                await send(message)

            await static(scope, receive, send_with_policy)

        async def health(request):
            return JSONResponse({"status": "ok", "needs_key": self.key is not None})

        routes = [Route("/health", health), WebSocketRoute("/v1/realtime", self.realtime), Mount("/", page)]
        # Under a prefix, as behind a proxy, so that an absolute URL in the page would fail.
        return Starlette(routes=[Mount("/voice", routes=routes)])

    async def realtime(self, websocket):
        self.offered = websocket.scope["subprotocols"]
        if self.key and f"openai-insecure-api-key.{self.key}" not in self.offered:
            await websocket.close()
            return
        self.socket = websocket
        await websocket.accept("realtime")
        async for event in websocket.iter_json():
            if event["type"] == "input_audio_buffer.append":
                self.audio.put_nowait(np.frombuffer(base64.b64decode(event["audio"]), "<i2") / 32768)
            elif event["type"] == "session.update":
                self.sessions.append(event["session"])
            else:
                self.events.put_nowait(event)

    async def send(self, kind, **fields):
        await self.socket.send_json({"type": kind, **fields})

    async def receive(self, kind):
        event = await asyncio.wait_for(self.events.get(), 10)
        assert event["type"] == kind
        return event

    async def listen(self, blocks):
        return [await asyncio.wait_for(self.audio.get(), 10) for _ in range(blocks)]

    async def hear(self, item_id, words):
        await self.send("input_audio_buffer.speech_started", item_id=item_id)
        await self.send("input_audio_buffer.speech_stopped", item_id=item_id)
        await self.send("input_audio_buffer.committed", item_id=item_id)
        await self.send("conversation.item.input_audio_transcription.completed", item_id=item_id, transcript=words)

    async def begin_reply(self, item_id, words, seconds=0.1, stages=STAGES):
        ids = {"response_id": f"resp_{item_id}", "item_id": item_id}
        timing = {"first_packet_ms": sum(stages.values()), "stages_ms": stages}
        await self.send("response.created", response={"id": ids["response_id"]})
        await self.send("response.output_item.added", response_id=ids["response_id"], item={"id": item_id})
        await self.send("response.output_audio_transcript.delta", delta=words, **ids)
        await self.speak(item_id, seconds, mindpace=timing)

    async def speak(self, item_id, seconds, **fields):
        delta = base64.b64encode((tone(seconds) * 32767).astype("<i2").tobytes()).decode()
        await self.send(
            "response.output_audio.delta", response_id=f"resp_{item_id}", item_id=item_id, delta=delta, **fields
        )

    async def end_reply(self, item_id, status="completed", **fields):
        await self.send("response.done", response={"id": f"resp_{item_id}", "status": status, **fields})

    @asynccontextmanager
    async def running(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/voice/"
            server = uvicorn.Server(uvicorn.Config(self.app(), log_config=None, timeout_graceful_shutdown=2))
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield self
            finally:
                server.should_exit = True
                await serving


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(tmp_path_factory):
    microphone = tmp_path_factory.mktemp("page") / "tone.wav"
    soundfile.write(microphone, tone(20), RATE, "PCM_16")
    async with chromium(microphone) as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def mock():
    async with Mock().running() as mock:
        yield mock


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, mock):
    async with watched_page(browser) as page:
        await page.goto(mock.url)
        yield page


async def start_talking(page):
    await page.get_by_role("button", name="Start talking").click()
    await expect(page.get_by_role("status")).to_have_text("Listening")


async def type_turn(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def test_microphone_streams_in_20_ms_blocks_and_mutes_to_silence(page, mock):
    await start_talking(page)
    blocks = await mock.listen(30)
    assert mock.offered == ["realtime"]
    assert {len(block) for block in blocks} == {480}
    samples = np.concatenate(blocks)
    assert np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples) == pytest.approx(440, abs=10)

    await page.keyboard.press("m")
    await expect(page.get_by_role("status")).to_have_text("Muted")
    assert not (await mock.listen(mock.audio.qsize() + 15))[-1].any()


@pytest.mark.parametrize(("source", "target"), [(48_000, RATE), (44_100, RATE), (16_000, RATE), (RATE, 44_100)])
async def test_resampling_in_blocks_is_seamless_and_does_not_alias(page, source, target):
    samples = tone(1, 1000, source) + (tone(1, 15_000, source) if source > 30_000 else 0)
    blocks = await page.evaluate(
        """async ([blocks, from, to]) => {
            const resampler = new (await import("./resampler.js")).Resampler(from, to);
            return blocks.map((block) => [...resampler.process(block)]);
        }""",
        [samples.reshape(50, -1)[:10].tolist(), source, target],
    )
    assert {len(block) for block in blocks} == {target // 50}
    spectrum = np.abs(np.fft.rfft(np.concatenate(blocks[5:]))) / (target / 20)
    assert spectrum[100] == pytest.approx(0.3, rel=0.01)
    assert np.delete(spectrum, 100).max() < 0.001


async def test_playback_joins_uneven_chunks_without_a_click(page):
    rendered = await page.evaluate(
        """async (chunks) => {
            const context = new OfflineAudioContext(1, 11025, 44100);
            const player = new (await import("./player.js")).Player(context, () => {});
            for (const chunk of chunks) player.play(chunk);
            return [...(await context.startRendering()).getChannelData(0)];
        }""",
        [chunk.tolist() for chunk in np.split(tone(0.3), [481, 1500, 3907])],
    )
    assert np.flatnonzero(rendered)[0] / 44_100 < 0.025
    steady = np.array(rendered[2000:])
    assert steady.max() == pytest.approx(0.3, rel=0.01)
    assert np.abs(np.diff(steady, 2)).max() < 0.002


async def test_live_words_are_replaced_by_the_final_ones_and_noise_leaves_nothing(page, mock):
    await start_talking(page)
    words = page.locator(".user .words")
    await mock.send("input_audio_buffer.speech_started", item_id="u1")
    for delta in ("what", " is"):
        await mock.send("conversation.item.input_audio_transcription.delta", item_id="u1", delta=delta)
    await expect(words).to_have_text(["what is"])
    await mock.hear("u1", "What is it?")

    for noise in ("followed by another event", "followed by nothing"):
        await mock.send("input_audio_buffer.speech_started", item_id=noise)
        await mock.send("conversation.item.input_audio_transcription.delta", item_id=noise, delta=noise)
        await expect(words).to_have_text(["What is it?", noise])
        await mock.send("input_audio_buffer.speech_stopped", item_id=noise)
    await expect(words).to_have_text(["What is it?"])


async def test_markup_stays_text(page, mock):
    await start_talking(page)
    await mock.hear("u1", MARKUP)
    await mock.begin_reply("a1", MARKUP)
    await mock.send("mindpace.thought.delta", response_id="resp_a1", delta=MARKUP, at_ms=300)
    await mock.send("error", error={"message": MARKUP})
    await expect(page.locator(".timeline .text")).to_have_text([MARKUP, MARKUP])
    await expect(page.locator(".words")).to_have_text([MARKUP, MARKUP])
    await expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    await expect(page.locator(".words *, .text *, #notice *")).to_have_count(0)


async def test_each_reply_shows_its_stages_and_the_call_its_median(page, mock):
    await start_talking(page)
    for item_id, wait in [("a1", 47), ("a2", 835), ("a3", 135)]:
        await mock.begin_reply(item_id, "Yes.", stages=STAGES | {"wait": wait})
        await mock.end_reply(item_id)
        await expect(page.locator("figcaption").last).to_contain_text(f"{165 + wait} ms")
    await expect(page.locator(".legend").first.locator("li")).to_have_text([f"{k} {ms}" for k, ms in STAGES.items()])
    await expect(page.locator("#median")).to_have_text("300")
    widths = [(await bar.bounding_box())["width"] for bar in await page.locator(".bar").all()]
    assert widths[0] / widths[1] == pytest.approx(0.212, abs=0.01)


async def test_thought_and_speech_share_one_timeline(page, mock):
    await start_talking(page)
    await mock.listen(1)
    assert mock.sessions == [{"type": "realtime", "mindpace": {"thoughts": True}}]
    await mock.begin_reply("a1", "", seconds=30, stages={"wait": 10_000})
    await mock.send("response.output_audio_transcript.delta", response_id="resp_a1", delta="Let me add.")
    await expect(page.locator(".words")).to_have_text("Let me add.")
    await expect(page.locator(".timeline")).to_be_hidden()
    for delta, at_ms in [("1", 4000), (".", 5000), ("5 + 2\n3", 20_000), (".5", 30_000)]:
        await mock.send("mindpace.thought.delta", response_id="resp_a1", delta=delta, at_ms=at_ms)

    await expect(page.locator(".timeline li")).to_have_text(["1.5 + 2", "Let me add.", "3.5"])
    await expect(page.locator(".axis")).to_contain_text("40.0 s")
    lane = await page.locator(".lane").first.bounding_box()
    boxes = [await span.bounding_box() for span in await page.locator(".span").all()]
    spans = np.array([[box["x"] - lane["x"], box["width"]] for box in boxes]) / lane["width"]
    np.testing.assert_allclose(spans, [[0.1, 0.4], [0.25, 0.75], [0.5, 0.25]], atol=0.01)


async def test_the_chosen_think_mode_reaches_the_server(browser, tmp_path):
    with scripted_server(think="speak-first") as server:
        server.model.reply = thinker("3 * 4 = 12\n12 - 5 = 7", "Start with the boxes.", "There are 7 left.")
        async with watched_page(browser) as page:
            await page.goto(f"http://{server.url}")
            await type_turn(page, "I buy 3 boxes of 4 eggs and use 5. How many are left?")
            await expect(page.get_by_label("Thinking")).to_have_value("speak-first")
            await expect(page.locator("li.thought")).to_have_text(["3 * 4 = 12", "12 - 5 = 7"], timeout=30_000)
            sentences = ["Start with the boxes.", "There are 7 left."]
            await expect(page.locator("li.speech")).to_have_text(sentences, timeout=30_000)
            await page.screenshot(path=tmp_path / "timeline.png")

            await page.get_by_role("button", name="End call").click()
            await page.get_by_label("Thinking").select_option("off")
            await type_turn(page, "And now?")
            await expect(page.locator(".assistant .words")).to_have_text("No idea.", timeout=30_000)
            await expect(page.locator(".timeline")).to_be_hidden()


async def test_the_page_calls_over_tls_with_a_client_secret_and_says_when_the_server_is_full(browser, tmp_path):
    with scripted_server(api_key="sesame", max_calls=1, **certificate(tmp_path)) as server:
        async with watched_page(
            browser, ignore_https_errors=True
        ) as page:  # Chromium has its own store of authorities.
            address, owner = f"https://{server.url}", {"Authorization": "Bearer sesame"}
            secret = await (await page.request.post(f"{address}/v1/realtime/client_secrets", headers=owner)).json()
            second = await page.context.new_page()
            for each, status in ((page, "Connected"), (second, "Ready")):
                await each.goto(address)
                await each.get_by_label("API key").fill(secret["value"])
                await each.keyboard.press("Enter")
                await expect(each.get_by_role("status")).to_have_text(status, timeout=30_000)
            await expect(second.get_by_role("alert")).to_contain_text("The server is full")
            await type_turn(page, "Hello")
            await expect(page.locator(".assistant .words")).to_have_text("Fine, thanks.", timeout=30_000)


@pytest.mark.parametrize("sent_in_full", [False, True])
async def test_speaking_over_a_reply_keeps_only_what_was_heard(page, mock, sent_in_full):
    await start_talking(page)
    await mock.begin_reply("a1", "One two three four.", seconds=10)
    if sent_in_full:
        await mock.end_reply("a1")
    await expect(page.get_by_role("status")).to_have_text("Speaking")
    await mock.listen(mock.audio.qsize() + 50)  # The microphone runs on the same clock as playback.
    await mock.send("input_audio_buffer.speech_started", item_id="u1")

    truncate = await mock.receive("conversation.item.truncate")
    assert (truncate["item_id"], truncate["content_index"]) == ("a1", 0)
    assert 200 < truncate["audio_end_ms"] < 5000
    await mock.speak("a1", 10)
    await mock.send("conversation.item.truncated", item_id="a1")
    assert (await mock.receive("conversation.item.retrieve"))["item_id"] == "a1"
    await mock.send("conversation.item.retrieved", item={"id": "a1", "content": [{"transcript": "One two"}]})
    await expect(page.locator(".assistant .words")).to_have_text("One two")
    await expect(page.locator(".assistant .tag")).to_have_text("interrupted")
    await expect(page.get_by_role("status")).to_have_text("Hearing you")


async def test_a_reply_heard_to_the_end_is_not_truncated(page, mock):
    await start_talking(page)
    await mock.begin_reply("a1", "Paris.")
    await expect(page.get_by_role("status")).to_have_text("Speaking")
    await mock.end_reply("a1")
    await expect(page.get_by_role("status")).to_have_text("Listening")
    await mock.hear("u1", "Thanks.")
    await expect(page.locator(".user .words")).to_have_text("Thanks.")
    await type_turn(page, "Bye")
    await mock.receive("conversation.item.create")


async def test_a_whole_call_from_the_keyboard(page, mock):
    await page.keyboard.press("Tab")
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("status")).to_have_text("Listening")

    await page.keyboard.type("/mime\n")
    item = (await mock.receive("conversation.item.create"))["item"]
    await mock.receive("response.create")
    await mock.send("conversation.item.added", item=item | {"id": "u1"})
    await expect(page.locator(".user .words")).to_have_text("mime")
    await expect(page.get_by_role("button", name="Mute", exact=True)).to_be_visible()

    for item_id, keys, then in [("a1", "no\n", ["conversation.item.create", "response.create"]), ("a2", None, [])]:
        await mock.begin_reply(item_id, "A long reply.", seconds=10)
        await expect(page.get_by_role("status")).to_have_text("Speaking")
        await (page.keyboard.type(keys) if keys else page.keyboard.press("Escape"))
        for kind in ["response.cancel", "conversation.item.truncate", *then]:
            await mock.receive(kind)
        await mock.end_reply(item_id, "cancelled")

    await page.keyboard.press("Shift+Tab")
    await page.keyboard.press("Space")
    await expect(page.get_by_role("status")).to_have_text("Call ended")
    await expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()


async def test_a_key_is_asked_for_and_never_stored(page, mock):
    await expect(page.get_by_label("API key")).to_be_hidden()
    mock.key = "sesame"
    await page.reload()
    for key, problem in [("", "needs an API key"), ("two words", "cannot send"), ("wrong", "refused this API key")]:
        await expect(page.get_by_label("API key")).to_be_focused()
        await page.keyboard.type(f"{key}\n")
        await expect(page.get_by_role("alert")).to_contain_text(problem)
    await page.keyboard.type("sesame\n")
    await expect(page.get_by_role("status")).to_have_text("Connected")
    await expect(page.get_by_label("API key")).to_be_hidden()
    assert mock.offered == ["realtime", "openai-insecure-api-key.sesame"]
    assert page.url == mock.url
    assert await page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length") == 0


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (None, "access was denied"),
        ("navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException('', 'NotFoundError'))", "No mic"),
        ("Object.defineProperty(window, 'isSecureContext', { value: false })", "HTTPS or localhost"),
    ],
    ids=["denied", "missing", "insecure"],
)
async def test_typing_works_without_a_microphone(page, mock, script, problem):
    if script:
        await page.evaluate(f"() => {{ {script} }}")
    else:
        await page.context.clear_permissions()
        await page.context.grant_permissions([])
    await page.get_by_role("button", name="Start talking").click()
    await expect(page.get_by_role("alert")).to_contain_text(problem)
    await type_turn(page, "Hello")
    assert (await mock.receive("conversation.item.create"))["item"]["content"][0]["text"] == "Hello"


async def test_a_failed_reply_and_a_lost_connection_are_explained(page, mock):
    await start_talking(page)
    await mock.begin_reply("a1", "Well")
    await mock.end_reply("a1", "failed", status_details={"error": {"code": "model_timeout"}})
    await expect(page.get_by_role("alert")).to_have_text("The reply failed: model_timeout")
    await mock.socket.close(1011)
    await expect(page.get_by_role("alert")).to_contain_text("connection was lost")
    await start_talking(page)
    await expect(page.locator(".turn")).to_have_count(0)


async def test_nothing_overflows_a_narrow_phone(page, mock):
    await page.set_viewport_size({"width": 340, "height": 640})
    assert await page.locator("#microphone").evaluate("node => node.scrollWidth <= node.clientWidth")
    await start_talking(page)
    await mock.hear("u1", "long" * 60)
    await mock.begin_reply("a1", "word " * 200)
    await expect(page.locator(".legend")).to_be_in_viewport()
    for selector in ("html", "#scroller", "#controls"):
        assert await page.locator(selector).evaluate("node => node.scrollWidth <= node.clientWidth")


@pytest.mark.models
async def test_a_spoken_question_gets_a_spoken_answer(server_url, say, tmp_path):
    silence = np.zeros(RATE, np.float32)
    question = np.concatenate([silence, say("What is the capital of France?", rate=RATE), silence])
    soundfile.write(tmp_path / "question.wav", question, RATE, "PCM_16")
    async with chromium(tmp_path / "question.wav") as browser, watched_page(browser) as page:
        await page.goto(server_url)
        await page.get_by_role("button", name="Start talking").click()
        try:
            heard = re.compile("capital of France", re.IGNORECASE)
            await expect(page.locator(".user .words").first).to_contain_text(heard, timeout=30_000)
            reply = page.locator(".assistant").first
            await expect(reply.locator(".words")).to_contain_text("Paris", timeout=30_000)
            await expect(reply.locator("figcaption")).to_contain_text(re.compile(r"\d+ ms"))
            await expect(reply.locator(".legend")).to_contain_text(re.compile(r"detect \d+"))
            await expect(page.locator("#median")).to_have_text(re.compile(r"^\d+$"))
            await expect(page.get_by_role("status")).to_have_text("Listening", timeout=60_000)
            await expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()
        finally:
            await page.screenshot(path=tmp_path / "page.png")
