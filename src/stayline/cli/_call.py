"""`stayline call`: a conversation from files and text, with no microphone."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from stayline.audio.files import read_audio, wav_bytes
from stayline.audio.pauses import as_one_turn
from stayline.audio.pcm import Audio
from stayline.cli import _common as common
from stayline.cli._common import note
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.specs import AgentSpec, SessionSpec
from stayline.sdk._channel import Channel
from stayline.sdk._session.activity import Activity
from stayline.testing._caller import SimulatedCaller

_TURN_S = 900  # The server ends a stuck turn much sooner. This is for a server that has frozen.


def call(
    audio_files: Annotated[list[Path] | None, typer.Argument(metavar="[AUDIO_FILE]...")] = None,
    text: Annotated[list[str] | None, typer.Option(help="A typed turn. May be repeated.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    var: common.VariableOption = None,
    config: common.ConfigOption = None,
    app: common.AppOption = None,
    url: common.UrlOption = None,
    api_key: common.KeyOption = None,
    data: common.DataOption = None,
    out: Annotated[Path | None, typer.Option(metavar="WAV", help="Save the agent's voice.")] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Play each file, then each text, as one user turn: in this process, or at --url."""
    turns: list[tuple[str, Audio | None]] = [(str(p), read_audio(p)) for p in audio_files or ()]
    turns += [(commands.Think(text=line).text, None) for line in text or ()]
    if not turns:
        raise InvalidRequest('Give an audio file or some text: stayline call --text "Hello"')
    open_channel = common.channel_opener(url, api_key, data, config, app)
    if out and (out.is_dir() or not out.absolute().parent.is_dir()):
        raise InvalidRequest(f"--out: {out} must be a file in a folder that exists.")
    if out and out.suffix.lower() not in (".wav", ""):
        raise InvalidRequest(f"--out writes WAV. Name it {out.with_suffix('.wav')}.")
    if out and out.exists() and any(out.samefile(path) for path in audio_files or ()):
        raise InvalidRequest(f"--out would overwrite the input {out}. Give it another name.")
    chosen = {"extends": agent} if audio_files or out else {"extends": agent, "text_only": True}
    spec = SessionSpec.model_validate({"agent": chosen, "variables": common.pairs("--var", var)})

    async def run() -> bool:
        channel = open_channel()
        async with AsyncExitStack() as exits:
            exits.push_async_callback(channel.close)
            return await _Call(channel, quiet=as_json).hold(spec, turns, out)

    if not common.run_until_signal(run()):
        raise typer.Exit(1)


class _Call:
    def __init__(self, channel: Channel, *, quiet: bool) -> None:
        self._channel, self._quiet = channel, quiet
        self._printed = 0

    async def hold(
        self, spec: SessionSpec, turns: list[tuple[str, Audio | None]], out: Path | None
    ) -> bool:
        """Returns whether every turn went without an error."""
        channel = self._channel
        info = await channel.create(spec)
        self._session_id = info.id
        served = AgentSpec.model_validate(info.agent)
        if served.text_only and (out or any(audio for _, audio in turns)):
            await channel.delete(info.id)
            raise InvalidRequest("This agent is text_only. Use --text, with no files and no --out.")
        turns = [
            (name, audio and as_one_turn(audio, served.turn.shortest_ms)) for name, audio in turns
        ]

        caller = SimulatedCaller(channel, info.id)
        try:
            async with caller:
                await channel.execute(info.id, commands.Start())
                if served.greeting.strip():
                    await caller.until(lambda: caller.seen("turn.ended"), _TURN_S)
                    await self._print_news()
                for name, audio in turns:
                    await self._turn(caller, name, audio)
        except StaylineError:
            if not any(closed.reason == "stopped" for closed in caller.seen("closed")):
                raise
            if (await channel.info(info.id)).status == "error":
                raise
            await self._print_news()
            note("The agent ended the call.")
        finally:
            with suppress(StaylineError):
                await channel.execute(info.id, commands.Stop())
            if out and caller.events:
                await asyncio.to_thread(out.write_bytes, wav_bytes(caller.heard))
        return await self._report(caller)

    async def _turn(self, caller: SimulatedCaller, name: str, audio: Audio | None) -> None:
        activity, unread = Activity(), len(caller.events)

        def at_rest() -> bool:
            nonlocal unread
            for event in caller.events[unread:]:
                activity.notice(event)
            unread = len(caller.events)
            return activity.at_rest

        if audio:
            await caller.say(audio)
            await (
                caller.end_turn()
            )  # Silence has ended it. This shows that the server has caught up.
        else:
            await caller.type(name)
        await caller.until(at_rest, _TURN_S)
        if not activity.turns_started:
            note(f"No speech was heard in {name}.")
        await self._print_news()

    async def _print_news(self) -> None:
        if not self._quiet:
            history = await self._channel.history(self._session_id)
            for message in history[self._printed :]:
                print(common.transcript_line(message), flush=True)
            self._printed = len(history)

    async def _report(self, caller: SimulatedCaller) -> bool:
        channel, session_id = self._channel, self._session_id
        turns = [t for t in await channel.turns(session_id) if t.cause in ("voice", "text")]
        if self._quiet:
            history = await channel.history(session_id)
            report = {
                "session_id": session_id,
                "history": [{"role": m.role, "content": m.content} for m in history],
                "turns": [turn.model_dump() for turn in turns],
            }
            print(json.dumps(report, indent=2))
        else:
            waits = ", ".join(f"{t.latency_ms} ms" for t in turns if t.latency_ms is not None)
            note(f"Session {session_id}" + (f", answered in {waits}" if waits else ""))
        errors = caller.seen("error")
        for error in errors:
            note(f"Error: {error.message}")
        return not errors
