"""`stayline chat`: a conversation in the terminal."""

from contextlib import suppress
from typing import Annotated

import typer

from stayline.cli import _common as common


def chat(
    agent: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    voice: Annotated[bool, typer.Option("--voice", help="Use the microphone and speaker.")] = False,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Go on with this one.")] = None,
    var: common.VariableOption = None,
    config: common.ConfigOption = None,
    app: common.AppOption = None,
    url: common.UrlOption = None,
    api_key: common.KeyOption = None,
    data: common.DataOption = None,
) -> None:
    """Talk to an agent by typing, or aloud. End with Ctrl-D or Ctrl-C."""
    from stayline import Agent
    from stayline.io import Console, Microphone, Speaker
    from stayline.sdk._agent.settings import SessionOptions
    from stayline.sdk._channel.client import Client
    from stayline.sdk._channel.loop_thread import Backend

    client = Client(Backend(common.channel_opener(url, api_key, data, config, app)))
    console = Console()
    talker = Agent(client, extends=agent) if agent else Agent(client)
    options: SessionOptions = {"variables": common.pairs("--var", var)} if var else {}
    if voice:
        options["text_only"] = False
        run = talker.run([Microphone()], [Speaker(), console], session_id=session, **options)
    else:
        run = talker.run([console], [console], session_id=session, **options)
    if console.live:
        common.note(
            f"{'Speak' if voice else 'Type, and press Enter'}. Ctrl-C ends the conversation."
        )
    with suppress(KeyboardInterrupt):
        common.run_until_signal(run)
    if talker.session_id:
        common.note("")
        common.note(f"To go on later, add: --session {talker.session_id}")
