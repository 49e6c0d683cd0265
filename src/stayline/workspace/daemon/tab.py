"""Reads a tab and finds its elements. Refs are kept here, so they outlast any worker."""

from __future__ import annotations

import itertools
import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from . import chromium
from .cdp import Cdp, Declined
from .clock import until
from .wire import Refusal

_MAX_LINES, _MAX_REFS, _READS = 5_000, 50_000, 5
_SILENT = ("none", "generic", "InlineTextBox", "RootWebArea", "LabelText", "MenuListPopup")
_STATES = ("checked", "disabled", "selected", "expanded")
_IN_PAGE = "return this.isConnected && !!this.ownerDocument.defaultView"

_numbers = itertools.count(1)
_refs: dict[tuple[str, int], str] = {}  # By document too, since Chromium reuses node ids.


class Tab(Cdp):
    def __init__(self, tab: str | None, timeout: float) -> None:
        self.browser = browser = chromium.running()
        self.id = tab or browser.active_tab()
        if not self.id.isalnum():
            raise Refusal("not_found", "There is no such tab. List the browser's tabs.")
        super().__init__(browser.port, f"/devtools/page/{self.id}", timeout)
        self.send("Page.enable", {})  # A page that is stuck never answers, yet can be left.

    def has_closed(self) -> bool:
        """And the browser has not."""
        with suppress(Refusal, OSError):
            return until(lambda: all(t["targetId"] != self.id for t in self.browser.pages()), 3)
        return False

    def value(self, expression: str) -> Any:
        """A script that outruns the deadline is ended just after it, or it would hold the page."""
        how = {"returnByValue": True, "timeout": max(self.left_s(), 0) * 1000 + 500}
        return self._script("evaluate", expression=expression, **how).get("value")

    def state(self) -> str:
        try:
            return str(self.value("document.readyState"))
        except Declined:  # It is between two documents.
            return "loading"

    def call(self, element: str, body: str, *given: dict[str, Any]) -> Any:
        function = f"function(given) {{{body}}}"
        return self._script(
            "callFunctionOn", functionDeclaration=function, objectId=element, arguments=given
        )

    def on(self, target: str, body: str, given: Any = None) -> Any:
        return self.call(self.element(target), body, {"value": given}).get("value")

    def resolve(self, node: int) -> str:
        return str(self("DOM.resolveNode", backendNodeId=node)["object"]["objectId"])

    def element(self, target: str) -> str:
        if not (found := self._find(target)):
            raise Refusal("not_found", f"The page has no element {target}. Take a new snapshot.")
        return found

    def has_visible(self, target: str) -> bool:
        with suppress(Declined):
            if found := self._find(target):
                return bool(self.call(found, "return this.getClientRects().length")["value"])
        return False

    def shows(self, text: str) -> bool:
        """In any of its frames."""
        includes = f"document.body?.innerText.includes({json.dumps(text)})"
        with suppress(Declined):
            frames = [self("Page.getFrameTree")["frameTree"]]
            for each in frames:
                frames += each.get("childFrames", ())
                world = self("Page.createIsolatedWorld", frameId=each["frame"]["id"], worldName="_")
                context = world["executionContextId"]
                if self._script("evaluate", expression=includes, contextId=context).get("value"):
                    return True
        return False

    def snapshot(self) -> dict[str, Any]:
        for _ in range(_READS - 1):
            with suppress(Declined):  # The page went on to another meanwhile.
                return self._read_page()
        return self._read_page()

    def _read_page(self) -> dict[str, Any]:
        time.sleep(0.1)  # A navigation that an action causes begins a moment after it.
        while self.state() == "loading":
            time.sleep(0.05)
        document = self._document()
        rows = list(itertools.islice(self._rows(document, 0), _MAX_LINES + 1))
        if len(rows) > _MAX_LINES:
            rows[-1] = "[The rest of the page was left out.]", None
        for old in list(_refs)[:-_MAX_REFS]:
            _refs.pop(old, None)
        page = self.value("({url: location.href, title: document.title})")
        if self._document() != document:
            raise Declined("invalid_request", "The page keeps reloading. Try again.")
        lines = [f"[{notice}]" for notice in self.notices]
        lines += [line for line, _ in rows]
        elements = [element for _, element in rows if element]
        return {"tab": self.id, "text": "\n".join(lines), "elements": elements, **page}

    def _rows(self, document: str, depth: int, **frame: str) -> Iterator[tuple[str, Any]]:
        """Each line of one frame's tree, with its element if it is one."""
        nodes = self("Accessibility.getFullAXTree", **frame)["nodes"]
        by_id = {node["nodeId"]: node for node in nodes}
        stack = [(root, depth, "") for root in nodes[:1]]
        while stack:
            node, depth, above = stack.pop()
            role, name, value = (
                node.get(key, {}).get("value", "") for key in ("role", "name", "value")
            )
            has = {each["name"]: each["value"].get("value") for each in node.get("properties", ())}
            if role == "generic" and has.get("focusable"):
                role = "textbox" if has.get("editable") else "group"
            if role == "StaticText":
                if name.strip() and name != above:
                    yield f"{'  ' * depth}- {name.strip()}", None
            elif role not in _SILENT and not node["ignored"] and "backendDOMNodeId" in node:
                number = node["backendDOMNodeId"]
                ref = _refs.get((document, number)) or f"e{next(_numbers)}"
                ref = _refs.setdefault((document, number), ref)
                holds = f": {value}" if value else ""
                states = "".join(
                    f" [{each}]" for each in _STATES if has.get(each) in (True, "true")
                )
                line = f'{"  " * depth}- {role} "{name}" [{ref}]{states}{holds}'
                yield line, {"ref": ref, "role": role, "name": name}
                depth, above = depth + 1, value or name
                if role.startswith("Iframe"):
                    with suppress(Declined, KeyError):  # It has gone, or has no document yet.
                        inner = self("DOM.describeNode", backendNodeId=number)["node"]["frameId"]
                        yield from self._rows(document, depth, frameId=inner)
            children = [by_id[child] for child in node.get("childIds", ()) if child in by_id]
            stack += [(child, depth, above) for child in reversed(children)]

    def _document(self) -> str:
        return str(self("Page.getFrameTree")["frameTree"]["frame"]["loaderId"])

    def _find(self, target: str) -> str | None:
        if not re.fullmatch(r"e\d+", target):
            query = f"document.querySelector({json.dumps(target)})"
            found: str | None = self._script("evaluate", expression=query).get("objectId")
            return found
        here = self._document()
        for (document, node), ref in _refs.copy().items():
            if (document, ref) == (here, target):
                with suppress(Declined):
                    if self.call(found := self.resolve(node), _IN_PAGE)["value"]:
                        return found
        return None

    def _script(self, method: str, **params: Any) -> Any:
        answer = self(f"Runtime.{method}", awaitPromise=True, **params)
        if thrown := answer.get("exceptionDetails", {}).get("exception"):
            raise Refusal("invalid_request", str(thrown.get("description", thrown.get("value"))))
        return answer["result"]
