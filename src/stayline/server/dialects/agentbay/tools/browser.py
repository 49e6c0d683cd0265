"""The browser, and its operator."""

import base64
import json
from typing import Any

from pydantic import BaseModel, ConfigDict

from stayline.protocol.errors import FileMissing, WorkspaceError
from stayline.protocol.operations import browser, fs, tasks
from stayline.protocol.operations.browser_operator import Act, ByModel, Extract, Observe
from stayline.server.dialects.agentbay.calls import OBJECT, Action, Call, Json, action, unsupported
from stayline.server.dialects.agentbay.tools.table import tool

_REFUSED = {
    "useStealth": "stealth (use_stealth)",
    "solveCaptchas": "captcha solving (solve_captchas)",
    "proxies": "the browser's proxies, managed or custom",
    "fingerprint": "fingerprint",
    "fingerprintRawData": "fingerprint_format",
    "fingerprintPersistPath": "fingerprint_persistent",
    "behaviorSimulate": "AGENTBAY_BROWSER_BEHAVIOR_SIMULATE",
    "autoLogin": "auto_login",
    "callForUser": "call_for_user",
}
_OPTIONS = {"userAgent": "user_agent", "cmdArgs": "args", "defaultNavigateUrl": "url"}
_OPERATOR_S = 300


class _OnPage(BaseModel):
    model_config = ConfigDict(defer_build=True)

    page_id: str | None = None
    use_vision: bool | None = None
    timeout: float | None = None


class _Acting(_OnPage):
    action: str
    variables: dict[str, str] | None = None


class _Observing(_OnPage):
    instruction: str
    selector: str | None = None


class _Extracting(_Observing):
    field_schema: str
    max_page: int | None = None


@action("InitBrowser")
async def start(asked: Action) -> Json:
    option = asked.parsed("BrowserOption")
    if refused := [what for name, what in _REFUSED.items() if option.get(name)]:
        raise unsupported(", ".join(refused))
    given = {ours: option[name] for name, ours in _OPTIONS.items() if option.get(name)}
    given |= {
        "viewport": option.get("viewport") or option.get("screen") or {},
        "profile": asked.fields.get("PersistentPath"),
        "extensions": await _extensions(asked, option.get("extensionPath")),
    }
    return {"Port": (await asked.do(browser.Start.model_validate(given))).port}


async def _extensions(call: Call, folder: str | None) -> list[str]:
    try:
        entries = (await call.do(fs.List(path=folder))).entries if folder else []
    except FileMissing:  # The client always names one.
        return []
    if any(entry.name.endswith(".zip") for entry in entries):
        raise unsupported("zipped extensions", f"Unpack each into a folder in {folder}.")
    return [entry.path for entry in entries if entry.is_dir]


@action("GetCdpLink")
async def cdp_link(asked: Action) -> Json:
    return {"Url": (await asked.do(browser.GetCdpUrl())).url}


@tool("stopChrome", "page_use_close_session")
async def stop(call: Call, /) -> None:
    """Close the browser."""
    await call.do(browser.Stop())


@tool()
async def page_use_navigate(call: Call, /, url: str) -> str:
    """Open a URL in the browser."""
    return f"Navigated to {(await call.do(browser.Navigate(url=url))).url}"


@tool()
async def page_use_screenshot(
    call: Call,
    /,
    context_id: int = 0,
    page_id: str | None = None,
    full_page: bool = True,
    quality: int = 80,
    clip: browser.Clip | None = None,
    timeout: float = 30,
) -> str:
    """Take a screenshot of the page, and get it as a data URL."""
    shot = await call.do(
        browser.TakeScreenshot(
            tab=page_id,
            full_page=full_page and not clip,
            format="jpeg",
            quality=quality,
            clip=clip,
            timeout=timeout,
        )
    )
    return f"data:image/jpeg;base64,{base64.b64encode(shot.data).decode()}"


@tool()
async def page_use_login(call: Call, /, **options: object) -> None:
    """Not supported: use page_use_act."""
    raise unsupported("operator.login", "Use act, or keep the login in a browser context.")


@tool(takes=_Acting)
async def page_use_act_async(call: Call, /, **given: Any) -> Json:
    """Have a model start to do something on the page."""
    return {"task_id": (await call.do(_act(_Acting(**given)))).task_id}


@tool(takes=_Acting)
async def page_use_act(call: Call, /, **given: Any) -> Json:
    """Have a model do something on the page, and wait for it."""
    return await page_use_get_act_result(call, await _to_its_end(call, _act(_Acting(**given))))


@tool()
async def page_use_get_act_result(call: Call, /, task_id: str) -> Json:
    """Get how far page_use_act_async has come."""
    task = await call.do(tasks.Status(task_id=task_id))
    return {
        "steps": task.result or task.action,
        "is_done": task.status != "running",
        "success": task.status == "finished",
    }


@tool(takes=_Observing)
async def page_use_observe_async(call: Call, /, **given: Any) -> Json:
    """Have a model find elements of the page, and get the id of its task."""
    return {"task_id": await _to_its_end(call, Observe(**_reading(_Observing(**given))))}


@tool(takes=_Observing)
async def page_use_observe(call: Call, /, **given: Any) -> list[Json]:
    """Have a model find elements of the page."""
    return await page_use_get_observe_result(call, **await page_use_observe_async(call, **given))


@tool()
async def page_use_get_observe_result(call: Call, /, task_id: str) -> list[Json]:
    """Get what page_use_observe_async found."""
    # `act` is sent an element's method and arguments alone, so those must name the element.
    found: Any = (await call.do(tasks.Status(task_id=task_id))).data or []
    return [
        {
            "selector": each["ref"],
            "description": each["description"],
            "method": "click",
            "arguments": json.dumps(each),
        }
        for each in (found.get("elements", []) if isinstance(found, dict) else found)
    ]


@tool(takes=_Extracting)
async def page_use_extract_async(call: Call, /, **given: Any) -> Json:
    """Have a model read the page into a JSON schema, and get the id of its task."""
    asked = _Extracting(**given)
    if asked.max_page not in (None, 1):
        raise unsupported("max_page", "Extract one page at a time.")
    schema = OBJECT.validate_json(asked.field_schema.removeprefix("schema: "))
    return {"task_id": await _to_its_end(call, Extract(**_reading(asked), output_schema=schema))}


@tool(takes=_Extracting)
async def page_use_extract(call: Call, /, **given: Any) -> str:
    """Have a model read the page into a JSON schema."""
    return await page_use_get_extract_result(call, **await page_use_extract_async(call, **given))


@tool()
async def page_use_get_extract_result(call: Call, /, task_id: str) -> str:
    """Get what page_use_extract_async read."""
    return json.dumps((await call.do(tasks.Status(task_id=task_id))).data)


def _act(asked: _Acting) -> Act:
    text = asked.action
    if asked.variables:
        text += f"\nThe variables are: {json.dumps(asked.variables)}"
    return Act(instruction=text, vision=asked.use_vision, **_on_page(asked))


def _reading(asked: _Observing) -> Json:
    if asked.use_vision:
        raise unsupported("use_vision in observe and extract")
    within = f"\nOnly within the element {asked.selector}." if asked.selector else ""
    return {"instruction": asked.instruction + within, **_on_page(asked)}


def _on_page(asked: _OnPage) -> Json:
    return {"tab": asked.page_id, "timeout": asked.timeout or _OPERATOR_S}


async def _to_its_end(call: Call, asked: ByModel) -> str:
    """The client's polls take a failure for "not yet", so it can only be reported at the start."""
    task, cursor = await call.do(asked), 0
    while task.status == "running":
        read = await call.do(tasks.Read(task_id=task.task_id, after=cursor, wait=20))
        task, cursor = read.task, read.cursor
    if task.status != "finished":
        raise WorkspaceError(task.result or "The task was terminated.")
    return task.task_id
