"""Gets the local models that some agents need, before any call needs them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt
from stayline.protocol.specs import AgentSpec
from stayline.protocol.views import StageInfo
from stayline.providers._interfaces.stages import PrefillingThink
from stayline.providers._registry.catalog import Catalog
from stayline.providers._shared.adapter import Adapter, Download


def describe(stage: StageInfo) -> str:
    text = f"{stage.provider} ({stage.model})" if stage.model else stage.provider
    return f"{text}, as there is no key for {stage.stands_in_for}" if stage.stands_in_for else text


def missing(catalog: Catalog, agents: Iterable[AgentSpec]) -> dict[Download, Adapter[Any]]:
    """Blocks."""
    adapters = [adapter for agent in agents for adapter in local_adapters(catalog, agent)]
    return {download: adapter for adapter in adapters if (download := adapter.missing())}


def sizes(downloads: Iterable[Download]) -> str:
    found = {download.name: download.size_bytes for download in downloads}
    each = ", ".join(f"{name} ({_megabytes(size)})" for name, size in found.items())
    total = None if None in found.values() else sum(filter(None, found.values()))
    return f"{_megabytes(total)} in all: {each}" if len(found) > 1 else each


def fetch(catalog: Catalog, agents: Iterable[AgentSpec], tell: Callable[[str], None]) -> None:
    """States the size of what is missing, then downloads it. Blocks."""
    if downloads := missing(catalog, agents):
        tell(f"Downloading, once only, {sizes(downloads)}")
        for adapter in downloads.values():
            adapter.fetch()


async def load(catalog: Catalog, agents: Iterable[AgentSpec]) -> None:
    """Loads the models and reads their prompts, so that the first caller waits for neither."""
    if catalog.model_process:
        await catalog.model_process.started()
    for agent in agents:
        prompt = Prompt(agent.instructions, (), tuple(agent.tools), agent.language)
        for adapter in local_adapters(catalog, agent):
            await adapter.open(prompt)
            if isinstance(adapter, PrefillingThink):
                with suppress(ProviderError):  # A call meets the same trouble, and reports it.
                    await adapter.prefill(prompt)
            await adapter.close()


async def check(catalog: Catalog) -> None:
    """Raises `Unavailable` while a local model, or the process that holds them, is stuck."""
    if catalog.model_process:
        await catalog.model_process.check()
    else:
        from stayline.providers._vendors.local.worker import check_models

        check_models()


def local_adapters(catalog: Catalog, agent: AgentSpec) -> list[Adapter[Any]]:
    entries = [entry for stage in catalog.choose(agent).values() for entry in stage]
    return [
        c.provider
        for c in entries
        if isinstance(c.provider, Adapter) and c.info.provider == "local"
    ]


def _megabytes(size: int | None) -> str:
    return "size unknown" if size is None else f"{size / 1e6:,.0f} MB"
