"""`act`, `observe` and `extract`: each is a task that is given the page as it is now."""

from typing import Any

from stayline.protocol.operations import browser_operator as ops
from stayline.protocol.operations import tasks
from stayline.protocol.operations.browser import Page

_PAGE_CHARS = 100_000
_TRIES = 3  # For an answer that does not fit its schema.
_OBSERVE = "Find the elements of the page that match this, best first, by their refs: {}"


def as_task(asked: ops.ByModel, page: Page) -> tuple[tasks.Start, str]:
    """The task, and its material."""
    given: dict[str, Any] = {"task": asked.instruction, "tools": [], "max_steps": _TRIES}
    match asked:
        case ops.Act():
            given |= {"tools": ["browser"], "max_steps": asked.max_steps, "vision": asked.vision}
        case ops.Observe():
            given |= {"task": _OBSERVE.format(asked.instruction), "output_schema": _found(page)}
        case ops.Extract():
            given["output_schema"] = asked.output_schema
    if not isinstance(asked, ops.Act):
        given["vision"] = False
    start = tasks.Start(think=asked.think, agent=asked.agent, timeout=asked.timeout, **given)
    more = "\n[The rest of the page was left out.]" * (len(page.text) > _PAGE_CHARS)
    where = f"The browser's tab {page.tab} shows {page.title} ({page.url})"
    return start, f"{where}:\n{page.text[:_PAGE_CHARS]}{more}"


def _found(page: Page) -> dict[str, Any]:
    """A ref that the model makes up does not fit."""
    fields = {"ref": {"enum": [e.ref for e in page.elements]}, "description": {"type": "string"}}
    element = {"type": "object", "properties": fields, "required": list(fields)}
    elements = {"type": "array", "items": element}
    return {"type": "object", "properties": {"elements": elements}, "required": ["elements"]}
