"""The workspace's browser, which starts on first use."""

from stayline.protocol.operations import browser as ops
from stayline.protocol.operations.base import Done
from stayline.sdk._channel.blocking import blocking
from stayline.sdk._workspace.browser_operator import AsyncOperator, Operator


class AsyncBrowser(AsyncOperator):
    async def start(
        self,
        *,
        viewport: dict[str, int] | None = None,
        user_agent: str | None = None,
        args: list[str] | None = None,
        url: str | None = None,
        profile: str | None = None,
        extensions: list[str] | None = None,
        headless: bool = True,
    ) -> ops.BrowserInfo:
        return await self._port.ask(
            ops.Start,
            viewport=viewport,
            user_agent=user_agent,
            args=args,
            url=url,
            profile=profile,
            extensions=extensions,
            headless=headless,
        )

    async def cdp_url(self, *, ttl: float | None = None) -> str:
        """For Playwright's `connect_over_cdp`. Whoever has it controls the browser."""
        return (await self._port.ask(ops.GetCdpUrl, ttl=ttl)).url

    async def stop(self) -> Done:
        return await self._port.ask(ops.Stop)

    async def navigate(
        self, url: str, *, tab: str | None = None, timeout: float | None = None
    ) -> ops.Page:
        return await self._port.ask(ops.Navigate, url=url, tab=tab, timeout=timeout)

    async def back(self, *, tab: str | None = None, timeout: float | None = None) -> ops.Page:
        return await self._port.ask(ops.Back, tab=tab, timeout=timeout)

    async def snapshot(self, *, tab: str | None = None, timeout: float | None = None) -> ops.Page:
        return await self._port.ask(ops.Snapshot, tab=tab, timeout=timeout)

    async def click(
        self,
        target: str,
        *,
        button: str = "left",
        count: int = 1,
        tab: str | None = None,
        timeout: float | None = None,
    ) -> ops.Page:
        return await self._port.ask(
            ops.Click, target=target, button=button, count=count, tab=tab, timeout=timeout
        )

    async def type(
        self,
        target: str,
        text: str,
        *,
        clear: bool = True,
        submit: bool = False,
        tab: str | None = None,
        timeout: float | None = None,
    ) -> ops.Page:
        return await self._port.ask(
            ops.Type, target=target, text=text, clear=clear, submit=submit, tab=tab, timeout=timeout
        )

    async def press(
        self, key: str, *, tab: str | None = None, timeout: float | None = None
    ) -> ops.Page:
        return await self._port.ask(ops.Press, key=key, tab=tab, timeout=timeout)

    async def select(
        self,
        target: str,
        values: list[str],
        *,
        tab: str | None = None,
        timeout: float | None = None,
    ) -> ops.Page:
        return await self._port.ask(
            ops.Select, target=target, values=values, tab=tab, timeout=timeout
        )

    async def scroll(
        self,
        dy: int = 600,
        dx: int = 0,
        *,
        target: str | None = None,
        tab: str | None = None,
        timeout: float | None = None,
    ) -> ops.Page:
        return await self._port.ask(
            ops.Scroll, dy=dy, dx=dx, target=target, tab=tab, timeout=timeout
        )

    async def wait(
        self,
        *,
        text: str | None = None,
        target: str | None = None,
        tab: str | None = None,
        timeout: float | None = None,
    ) -> ops.Page:
        return await self._port.ask(ops.WaitFor, text=text, target=target, tab=tab, timeout=timeout)

    async def tabs(
        self, action: str = "list", *, tab: str | None = None, url: str | None = None
    ) -> ops.Tabs:
        return await self._port.ask(ops.ManageTabs, action=action, tab=tab, url=url)

    async def evaluate(
        self, expression: str, *, tab: str | None = None, timeout: float | None = None
    ) -> ops.Evaluated:
        return await self._port.ask(ops.Evaluate, expression=expression, tab=tab, timeout=timeout)

    async def screenshot(
        self,
        *,
        full_page: bool = False,
        clip: dict[str, float] | None = None,
        format: str = "png",
        quality: int = 80,
        tab: str | None = None,
        timeout: float | None = None,
    ) -> ops.PageScreenshot:
        return await self._port.ask(
            ops.TakeScreenshot,
            full_page=full_page,
            clip=clip,
            format=format,
            quality=quality,
            tab=tab,
            timeout=timeout,
        )


class Browser(Operator[AsyncBrowser]):
    start = blocking(AsyncBrowser.start)
    cdp_url = blocking(AsyncBrowser.cdp_url)
    stop = blocking(AsyncBrowser.stop)
    navigate = blocking(AsyncBrowser.navigate)
    back = blocking(AsyncBrowser.back)
    snapshot = blocking(AsyncBrowser.snapshot)
    click = blocking(AsyncBrowser.click)
    type = blocking(AsyncBrowser.type)
    press = blocking(AsyncBrowser.press)
    select = blocking(AsyncBrowser.select)
    scroll = blocking(AsyncBrowser.scroll)
    wait = blocking(AsyncBrowser.wait)
    tabs = blocking(AsyncBrowser.tabs)
    evaluate = blocking(AsyncBrowser.evaluate)
    screenshot = blocking(AsyncBrowser.screenshot)
