"""The stand-in's side of one connection."""

import asyncio
import json
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Coroutine
from dataclasses import dataclass
from time import monotonic
from typing import Any

from stayline.audio.pcm import Audio
from stayline.providers._vendors.gemini.live.messages import RECITE, Json
from stayline.testing._gemini_live.settings import Settings
from stayline.testing._gemini_live.setup import Setup
from stayline.testing._gemini_live.wire import TurnDetector, camel, data_of
from stayline.testing._replies import words
from stayline.testing._sounds import tone
from stayline.testing._stand_in import Rejected, Request
from stayline.testing._stand_in_socket import StandInSocket

_THOUGHT = {"modelTurn": {"parts": [{"text": "**Weighing the answer**", "thought": True}]}}


@dataclass(frozen=True, slots=True)
class Saved:
    """What a handle stands for: the first `length` entries of a session's context."""

    session: "Session"
    length: int


class Sessions:
    """What outlives a connection."""

    def __init__(self) -> None:
        self.saved: dict[str, Saved] = {}
        self.latest: Session | None = None


class Session:
    _setup: Setup

    def __init__(
        self, vendor: Settings, sessions: Sessions, request: Request, socket: StandInSocket
    ) -> None:
        self._vendor, self._sessions = vendor, sessions
        self._request, self.socket = request, socket
        self.context: list[tuple[str, str]] = []
        self._frames: list[tuple[str, str]] = []  # Of video, since the last spoken turn.
        self._calls: dict[str, Json] = {}
        self._stale: dict[str, Json] = {}  # Calls that the connection before left open.
        self._detector = TurnDetector(vendor.silence_ms)
        self._speaking: asyncio.Task[None] | None = None
        self._seeding = self._resumed = False
        self._seed_length = 0
        self._ended_at: float | None = None

    async def run(self) -> None:
        try:
            await self._set_up(await self._receive())
            limit_s = self._vendor.connection_limit
            notice_s = min(self._vendor.go_away_s, limit_s)
            self.spawn(self.expire(limit_s - notice_s, notice_s))
            while True:
                await self._take(await self._receive())
        except Rejected as rejected:
            await self.socket.close(1007, str(rejected))
        except (KeyError, TypeError, ValueError, AttributeError):
            await self.socket.close(1007, "The request has an invalid argument.")
        finally:
            self._ended_at = monotonic()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
        if self._ended_at is None:
            return self.socket.tasks.create_task(work)
        work.close()
        return None

    async def expire(self, wait_s: float, notice_s: float) -> None:
        await asyncio.sleep(wait_s)
        await self._send({"goAway": {"timeLeft": f"{notice_s:g}s"}})
        await asyncio.sleep(notice_s)
        await self.socket.close(1011, "The connection's deadline expired.")

    async def _receive(self) -> Json:
        frame = await self.socket.receive()
        message: Json = camel(json.loads(frame) if isinstance(frame, bytes) else frame)
        return message

    async def _send(self, message: Json) -> None:
        await self.socket.send(json.dumps(message).encode())

    async def _set_up(self, message: Json) -> None:
        vendor, request = self._vendor, self._request
        keys = [request.headers.get("x-goog-api-key"), *request.body.get("key", ())]
        if vendor.api_key and vendor.api_key not in keys:
            await self.socket.close(1007, "API key not valid.")
        self._setup = Setup(setup := message["setup"])
        if not setup["model"].startswith("models/"):
            await self.socket.close(1008, "The model was not found.")
        if handle := setup.get("sessionResumption", {}).get("handle"):
            await self._resume(self._sessions.saved.get(handle))
        self._seeding = setup.get("historyConfig", {}).get("initialHistoryInClientContent", False)
        await asyncio.sleep(vendor.setup_delay_s)
        if (before := self._sessions.latest) and before._ended_at is not None:
            self._stale = before._calls | before._stale
        self._sessions.latest = self
        await self.socket.answer([b'{"setupComplete": {}}'])
        if not self._seeding:
            await self._offer_handle()

    async def _resume(self, saved: Saved | None) -> None:
        vendor = self._vendor
        if not saved or vendor.refuses_handles:
            await self.socket.close(1007, "The handle is not valid.")
        before = saved.session
        if before._ended_at is None and vendor.refuses_overlap:
            await self.socket.close(1011, "The session is still connected.")
        if before._ended_at and monotonic() - before._ended_at > vendor.handle_lifetime:
            await self.socket.close(1007, "The handle has expired.")
        start = before._seed_length if vendor.forgets_seed else 0
        self.context, self._resumed = before.context[start : saved.length], True

    async def _offer_handle(self, *, mid_turn: bool = False) -> None:
        if "sessionResumption" not in self._setup.fields and self._setup.version < (3, 0):
            return  # Later models issue handles unasked.
        update: Json = {"resumable": False}
        if not (mid_turn and self._vendor.withholds_handles):
            handle = f"handle-{next(self._vendor._ids)}"
            self._sessions.saved[handle] = Saved(self, len(self.context))
            update = {"newHandle": handle, "resumable": True}
        await self._send({"sessionResumptionUpdate": update})

    async def _take(self, message: Json) -> None:
        ((kind, body),) = message.items()
        takers = {
            "realtimeInput": self._realtime,
            "clientContent": self._content,
            "toolResponse": self._results,
        }
        await takers[kind](body)

    async def _realtime(self, body: Json) -> None:
        if image := body.get("video"):
            self._frames.append(_image(image))
            self.context.append(self._frames[-1])
        if text := body.get("text"):
            await self._content({"turns": [{"parts": [{"text": text}]}], "turnComplete": True})
        was_speaking = self._detector.speaking
        if blob := body.get("audio"):
            rate = int(blob["mimeType"].partition("rate=")[2] or 16_000)
            self._detector.hear(Audio(data_of(blob), max(rate, 1)))
        if body.get("audioStreamEnd") or "activityEnd" in body:
            self._detector.speaking = False
        if self._detector.speaking and not was_speaking:
            await self._interrupt()
        elif was_speaking and not self._detector.speaking:
            await self._spoken_turn()

    async def _spoken_turn(self) -> None:
        if not (line := self._vendor._transcripts.next(self._request)):
            return
        self.context.append(("user", line))
        self._frames.clear()
        parts: list[Json] = [{"text": word} for word in words(f" {line}")]
        if self._vendor.finishes_transcripts:
            parts[-1]["finished"] = True
        wanted = "inputAudioTranscription" in self._setup.fields
        heard = [{"serverContent": {"inputTranscription": part}} for part in parts if wanted]
        late = heard.pop() if heard and self._vendor.late_transcripts else None
        for message in heard:
            await self._send(message)
        await self._answer_user(late)

    async def _content(self, body: Json) -> None:
        await self._interrupt()
        first = not self.context
        while self._frames and body.get("turnComplete"):  # A typed turn does not see them.
            self.context.remove(self._frames.pop())
        for turn in body.get("turns", ()):
            role = turn.get("role", "user")
            self.context += [
                _image(part["inlineData"]) if "inlineData" in part else (role, part["text"])
                for part in turn["parts"]
            ]
        if body.get("turnComplete") and self._seeding:
            self._seeding, self._seed_length = False, len(self.context)
            await self._offer_handle()
        elif body.get("turnComplete"):
            await self._answer_user()
        elif first:
            self._seed_length = len(self.context)

    async def _answer_user(self, late: Json | None = None) -> None:
        if self._stale and self._resumed and self._vendor.spanning_call == "swallows_turn":
            self._stale = {}
            await self._send({"serverContent": {"turnComplete": True}})
        else:
            self._speaking = self.spawn(self._generate(late))

    async def _results(self, body: Json) -> None:
        answered, quirk = False, self._vendor.spanning_call
        for result in body["functionResponses"]:
            if self._stale.pop(result["id"], None) and quirk != "asks_again":
                if quirk != "ignores_result":
                    await self._send({"serverContent": {"turnComplete": True}})
            elif self._calls.pop(result["id"], None):
                answered = True
                self.context.append(("tool", json.dumps(result["response"], ensure_ascii=False)))
        if answered and not self._calls:
            self._speaking = self.spawn(self._generate())

    async def _interrupt(self) -> None:
        speaking, calls, self._speaking, self._calls = self._speaking, self._calls, None, {}
        if calls:
            await self._send({"toolCallCancellation": {"ids": list(calls)}})
        if (speaking and speaking.cancel()) or calls:
            await self._send({"serverContent": {"interrupted": True}})
            await self._send({"serverContent": {"turnComplete": True}})

    def _next_reply(self) -> tuple[str, list[Json]]:
        if self._stale and self._vendor.spanning_call == "asks_again":
            stale, self._stale = self._stale, {}
            return "", list(stale.values())
        if self.context and self.context[-1][1].startswith(RECITE):
            return self.context[-1][1].removeprefix(RECITE), []
        text, calls = self._vendor._reply(self._request)
        return text, [
            {
                "name": each.name,
                "args": self._setup.understood(each.name, json.loads(each.arguments)),
            }
            for each in calls
        ]

    async def _generate(self, late: Json | None = None) -> None:
        vendor, (text, calls) = self._vendor, self._next_reply()
        await self._offer_handle(mid_turn=True)
        await self._send({"serverContent": {} if self._setup.version >= (3, 0) else _THOUGHT})
        if text:
            self.context.append(("model", text))
        soundless, vendor._soundless = vendor._soundless > 0, vendor._soundless - 1
        for word in words(text):
            contents = self._spoken(word, soundless)
            await self.socket.answer([json.dumps({"serverContent": c}).encode() for c in contents])
            if late:
                await self._send(late)
                late = None
            await asyncio.sleep(vendor.word_gap_s)
        if calls:
            made = [{**call, "id": f"call-{next(vendor._ids)}"} for call in calls]
            self._calls = {call["id"]: call for call in made}
            await self._send({"toolCall": {"functionCalls": made}})
        if late:
            await self._send(late)
        if not calls:
            await self._send({"serverContent": {"generationComplete": True}})
        if not (calls and any(self._setup.waits_for(call["name"]) for call in calls)):
            await self._complete_turn(text, goes_on=bool(calls))
        await self._offer_handle(mid_turn=bool(calls))

    def _spoken(self, word: str, soundless: bool) -> list[Json]:
        """A word's transcript comes ahead of its audio, or from 3.0 on in the same message."""
        encode = urlsafe_b64encode if self._vendor.url_safe else b64encode
        data = encode(tone(self._vendor.ms_per_word, 24_000).pcm).decode()
        part = {"inlineData": {"mimeType": "audio/pcm;rate=24000", "data": data}}
        audio: Json = {} if soundless else {"modelTurn": {"parts": [part]}}
        if "outputAudioTranscription" not in self._setup.fields:
            return [audio]
        said: Json = {"outputTranscription": {"text": word}}
        return [audio | said] if self._setup.version >= (3, 0) else [said, audio]

    async def _complete_turn(self, text: str, *, goes_on: bool) -> None:
        content: Json = {"turnComplete": True}
        if self._setup.reasons:
            content["interactionStatus"] = "IN_PROGRESS" if goes_on else "IDLE"
        read, written = len(str(self.context)) // 4, len(text) // 4
        usage = {"promptTokenCount": read, "responseTokenCount": written}
        usage["totalTokenCount"] = read + written
        await self._send({"serverContent": content, "usageMetadata": usage})


def _image(blob: Json) -> tuple[str, str]:
    return "image", f"{blob['mimeType']}, {len(data_of(blob))} bytes"
