"""One call: the person on it, and the TwiML that it follows."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Protocol, Self
from urllib.parse import urljoin
from xml.etree.ElementTree import Element, fromstring

from stayline.audio.convert import convert
from stayline.audio.pcm import Audio
from stayline.protocol.specs import AudioFormat
from stayline.testing._twilio.stream import FORMAT, Handset
from stayline.testing._twilio.webhooks import Webhooks

Person = Literal["answers", "busy", "no_answer", "hangs_up"]
_EVENTS = {"ringing": "ringing", "in-progress": "answered"}
_NOT_ON_TRIAL = {"Connect": "Stream", "Dial": "Dial"}


class Account(Protocol):
    account_sid: str
    trial: bool
    people: dict[str, Person]


class Call:
    """`verbs` is the TwiML that has run. `announced` is what <Say> told the caller, `whispered`
    what it told those in `dialled`, and `messages` is what the server sent on its streams.
    """

    def __init__(
        self,
        account: Account,
        webhooks: Webhooks,
        sid: str,
        direction: str,
        own: str,
        to: str,
        url: str,
    ) -> None:
        self.sid, self.connected_to, self.ended = sid, "", False
        self.verbs: list[str] = []
        self.announced: list[str] = []
        self.whispered: list[str] = []
        self.dialled: list[str] = []
        self._account, self._webhooks = account, webhooks
        self._url, self._handset = url, Handset()
        self.messages = self._handset.messages
        self._about = {"CallSid": sid, "AccountSid": account.account_sid, "From": own, "To": to}
        self._about |= {"Direction": direction, "ApiVersion": "2010-04-01"}
        self._status_url: str | None = None
        self._reports: list[str] = []
        self._answered = False

    async def __aenter__(self) -> Self:
        self._answered = True
        self._running = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.hang_up()

    @property
    def heard(self) -> Audio:
        """All that has been played to the caller, without the silences."""
        pcm = convert(bytes(self._handset.played), FORMAT, AudioFormat(sample_rate=8_000))
        return Audio(pcm, 8_000)

    @property
    def streaming(self) -> bool:
        return self._handset.streaming

    async def say(self, audio: Audio) -> None:
        """Speaks at real-time pace, once a stream is open."""
        await self.until(lambda: self.streaming)
        source = AudioFormat(sample_rate=audio.sample_rate)
        self._handset.to_say += convert(audio.pcm, source, FORMAT)
        await self.until(lambda: not self._handset.to_say)

    async def press(self, keys: str, gap_ms: int = 200) -> None:
        for key in keys:
            await self.until(lambda: self.streaming)
            self._handset.keys.append(key)
            await asyncio.sleep(gap_ms / 1000)

    async def until(self, condition: Callable[[], object], timeout: float = 60) -> None:
        """Raises if the call failed, as it does when a webhook is refused."""
        async with asyncio.timeout(timeout):
            while not condition():
                if self._running.done():
                    self._running.result()
                    raise ConnectionError("The call has ended.")
                await asyncio.sleep(0.01)

    async def hang_up(self) -> None:
        self._handset.hung_up.set()
        await self._running

    async def refuse(self, how: Literal["busy", "no-answer", "failed"]) -> None:
        """For a call that the server has made."""
        self.ended = True
        await self._report(how)

    async def _report(self, status: str) -> None:
        if self._status_url and _EVENTS.get(status, "completed") in self._reports:
            await self._webhooks.post(self._status_url, self._about | {"CallStatus": status})

    async def _run(self) -> None:
        await self._report("in-progress")
        inbound = self._about["Direction"] == "inbound"
        url, more = self._url, {"CallStatus": "ringing" if inbound else "in-progress"}
        while following := await self._follow(url, await self._fetch(url, more)):
            url, more = following
        await self._report("completed")
        self.ended = True

    async def _fetch(self, url: str, more: dict[str, str]) -> Element:
        status = "completed" if self._handset.hung_up.is_set() else "in-progress"
        return fromstring(
            await self._webhooks.post(url, self._about | {"CallStatus": status} | more)
        )

    async def _follow(self, url: str, document: Element) -> tuple[str, dict[str, str]] | None:
        """Returns where the next document is, and what to tell it. With none, the call ends."""
        for verb in document:
            if self._handset.hung_up.is_set():
                break
            if self._account.trial and verb.tag in _NOT_ON_TRIAL:
                said = f"The {_NOT_ON_TRIAL[verb.tag]} verb is not available on trial accounts."
                verb = Element("Say")
                verb.text = said
            self.verbs.append(verb.tag)
            match verb.tag:
                case "Connect":
                    (stream,) = verb
                    parameters = {each.attrib["name"]: each.attrib["value"] for each in stream}
                    to = self._webhooks.on_loopback(stream.attrib["url"])
                    await self._handset.stream(to, self._about, parameters)
                case "Dial":
                    outcome = await self._dial(url, verb)
                    if action := verb.get("action"):
                        return urljoin(url, action), outcome
                case "Redirect":
                    return urljoin(url, verb.text or ""), {}
                case "Say":
                    self.announced.append(verb.text or "")
                case "Pause":
                    with suppress(TimeoutError):
                        async with asyncio.timeout(int(verb.get("length", 1))):
                            await self._handset.hung_up.wait()
                case "Hangup" | "Reject":
                    break
                case _:
                    raise NotImplementedError(f"The stand-in does not know <{verb.tag}>.")
        return None

    async def _dial(self, url: str, verb: Element) -> dict[str, str]:
        (noun,) = verb
        self.dialled.append(number := noun.text or "")
        person = self._account.people.get(number, "answers")
        if person in ("busy", "no_answer"):
            return {"DialCallStatus": person.replace("_", "-"), "DialBridged": "false"}
        if whisper := noun.get("url"):
            document = await self._fetch(urljoin(url, whisper), {"To": number})
            self.whispered += [each.text or "" for each in document.iter("Say")]
        if person == "answers":
            self.connected_to = number
            await self._handset.hung_up.wait()
        return {"DialCallStatus": "completed", "DialBridged": str(person == "answers").lower()}
