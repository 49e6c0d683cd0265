"""Which of an agent's models their vendors have shut down, or soon will."""

import re
from collections.abc import Iterator
from datetime import date

from stayline.config.settings import Config
from stayline.net.urls import address
from stayline.protocol.specs import ROLES, AgentSpec
from stayline.providers._registry.vendors import vendors

_SNAPSHOT = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8}|\d{4})$")


def shutdown(vendor: str, model: str) -> date | None:
    """A dated snapshot goes with its model, unless it has a day of its own."""
    days = {m: day for day, models in vendors()[vendor].shutdowns.items() for m in models.split()}
    day = days.get(model) or days.get(_SNAPSHOT.sub("", model))
    return date.fromisoformat(day) if day else None


def retirements(agent: AgentSpec, config: Config, today: date) -> Iterator[str]:
    for role in ROLES:
        for spec in (spec for spec in getattr(agent, role) if spec.provider in vendors()):
            own = vendors()[spec.provider].base_url
            moved = config.vendors.get(spec.provider)
            url = spec.base_url or (moved and moved.base_url) or own
            # Other speech servers borrow the old names, and go on answering to them.
            if role in ("listen", "speak") and own and address(url) != address(own):
                continue
            for name, model in spec.options.items():
                if name.endswith("model") and (day := shutdown(spec.provider, str(model))):
                    tense = "was" if day <= today else "will be"
                    yield (
                        f"{role}: {model} {tense} shut down by {spec.provider} on {day}. "
                        f"Leave {name} out to get the default, or name a newer one."
                    )
