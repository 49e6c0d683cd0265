"""Finds every provider that the agents use, and tries each once on an engine in memory."""

import asyncio
import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from stayline.audio.pcm import Audio
from stayline.config.settings import Config
from stayline.engine import model_downloads
from stayline.engine.build import WiredEngine
from stayline.engine.engine import Engine
from stayline.protocol.errors import StaylineError
from stayline.protocol.specs import AgentSpec, Role
from stayline.providers._shared.adapter import Adapter
from stayline.sdk._channel.embedded import EmbeddedChannel
from stayline.store.database import Database
from stayline.store.sqlite import SqliteStore
from stayline.testing._live.report import Row
from stayline.testing._live.trial import Trial, has_tools
from stayline.tools.toolbox import Toolbox

_ORDER: tuple[Role, ...] = ("speak", "listen", "think", "model")  # The others need a voice's audio.
_SECRET_NAMES = ("KEY", "PASSWORD", "SECRET", "TOKEN")  # A class may read its own variables.
_MOST_RECORDS = 1_000
_TRIAL_S = 180  # Each provider has deadlines of its own. This is for one that never stops.


async def check_providers(config: Config, only: Role | None = None) -> list[Row]:
    """It stores nothing, sends no webhook or trace, and runs none of the agents' tools or hooks."""
    bare = Config(vendors=config.vendors, outbound=config.outbound)
    store = SqliteStore(Database(None))
    engine = WiredEngine(bare, store, secrets.token_bytes(32), local_stands_in=False)
    voices: dict[str, Audio] = {}
    try:
        agents, rows = await _with_mcp_tools(engine, config.offered())
        for trial in _trials(agents, (only,) if only else _ORDER):
            await _run(engine, trial, voices)
            rows.append(trial.row)
        return rows
    finally:
        await engine.close(stop_sessions=True)


async def _with_mcp_tools(
    engine: Engine, agents: dict[str, AgentSpec]
) -> tuple[dict[str, AgentSpec], list[Row]]:
    """A vendor may refuse a whole request for one tool's schema, so each is offered."""
    rows = []
    for name, agent in agents.items():
        if not agent.mcp_servers:
            continue
        rows.append(row := Row([name], "tools", ", ".join(s.name for s in agent.mcp_servers)))
        toolbox = Toolbox(engine.outbound, agent, {})
        try:
            found = await toolbox.open(lambda _, message: row.warnings.append(message))
        finally:
            await toolbox.close()
        row.seen = f"Found {len(found)} tools."
        agents[name] = agent.model_copy(update={"tools": [*agent.tools, *found]})
    return agents, rows


def _trials(agents: dict[str, AgentSpec], roles: tuple[Role, ...]) -> Iterator[Trial]:
    """Agents that would ask the same of a provider share its trial."""
    for role in roles:
        trials: list[Trial] = []
        for name, agent in agents.items():
            for spec in agent.stages().get(role, ()):
                asked = (spec, _asked_of(role, agent))
                same = [
                    each for each in trials if (each.spec, _asked_of(role, each.agent)) == asked
                ]
                if same:
                    same[0].row.agents.append(name)
                else:
                    trials.append(Trial(role, spec, agent, Row([name], role, spec.provider)))
        yield from trials


def _asked_of(role: Role, agent: AgentSpec) -> tuple[object, ...]:
    return (
        agent.language,
        role in ("listen", "model") and agent.keyterms,
        role in ("think", "model") and (agent.tools, has_tools(agent)),
        role == "model" and agent.text_only,
    )


@contextmanager
def _log_into(row: Row) -> Iterator[None]:
    """Some causes go only to the log, since they may hold a key. The row hides its keys."""
    logger, kept = logging.getLogger("stayline"), BufferingHandler(_MOST_RECORDS)
    kept.setLevel(logging.WARNING)
    logger.addHandler(kept)
    propagated, logger.propagate = logger.propagate, False
    try:
        yield
    finally:
        logger.removeHandler(kept)
        logger.propagate = propagated
        for record in kept.buffer:
            said = getattr(record, "fields", {}).get("message") or record.getMessage()
            error = record.exc_info and record.exc_info[1]
            row.warnings.append(f"{said}: {type(error).__name__}: {error}" if error else said)


async def _run(engine: Engine, trial: Trial, voices: dict[str, Audio]) -> None:
    row, spec = trial.row, trial.spec
    keys = [
        value.get_secret_value() for value in filter(None, [spec.api_key, *spec.headers.values()])
    ]
    keys += [value for name, value in os.environ.items() if name.endswith(_SECRET_NAMES)]
    try:
        (choice,) = engine.catalog.choose(trial.session_agent())[trial.role]
        row.provider = model_downloads.describe(choice.info)
        if isinstance(adapter := choice.provider, Adapter):
            keys.append(adapter.endpoint.key)
            if await asyncio.to_thread(adapter.missing):
                row.warnings.append("Not tried. Fetch its model with `stayline download`.")
                return
        with _log_into(row):
            async with asyncio.timeout(_TRIAL_S):
                await trial.run(EmbeddedChannel(engine), voices)
    except StaylineError as error:
        row.failure = row.failure or str(error)
    except TimeoutError:
        row.failure = row.failure or f"It had not finished after {_TRIAL_S} s."
    finally:
        row.hide([*keys, *(word for key in keys for word in key.split()[1:])])
