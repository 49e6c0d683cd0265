"""An Android device, which is lent to the session on first use."""

from stayline.protocol.operations import mobile as ops
from stayline.protocol.operations.base import Done
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._workspace.port import Service


class AsyncMobile(Service):
    async def tap(self, x: int, y: int) -> Done:
        return await self._port.ask(ops.Tap, x=x, y=y)

    async def swipe(
        self, from_x: int, from_y: int, to_x: int, to_y: int, *, duration_ms: int = 300
    ) -> Done:
        return await self._port.ask(
            ops.Swipe, from_x=from_x, from_y=from_y, to_x=to_x, to_y=to_y, duration_ms=duration_ms
        )

    async def type(self, text: str) -> Done:
        return await self._port.ask(ops.TypeText, text=text)

    async def press(self, key: int | str) -> Done:
        return await self._port.ask(ops.PressKey, key=key)

    async def screenshot(self) -> ops.MobileScreenshot:
        return await self._port.ask(ops.CaptureScreen)

    async def elements(self, *, clickable_only: bool = False) -> ops.UiElements:
        return await self._port.ask(ops.ListElements, clickable_only=clickable_only)

    async def xml(self) -> ops.UiXml:
        return await self._port.ask(ops.GetXml)

    async def installed_apps(self, *, system: bool = False) -> ops.Packages:
        return await self._port.ask(ops.ListPackages, system=system)

    async def start_app(self, package: str, activity: str | None = None) -> Done:
        return await self._port.ask(ops.StartPackage, package=package, activity=activity)

    async def stop_app(self, package: str) -> Done:
        return await self._port.ask(ops.StopPackage, package=package)

    async def release(self) -> Done:
        return await self._port.ask(ops.ReleaseDevice)


class Mobile(Blocking[AsyncMobile]):
    tap = blocking(AsyncMobile.tap)
    swipe = blocking(AsyncMobile.swipe)
    type = blocking(AsyncMobile.type)
    press = blocking(AsyncMobile.press)
    screenshot = blocking(AsyncMobile.screenshot)
    elements = blocking(AsyncMobile.elements)
    xml = blocking(AsyncMobile.xml)
    installed_apps = blocking(AsyncMobile.installed_apps)
    start_app = blocking(AsyncMobile.start_app)
    stop_app = blocking(AsyncMobile.stop_app)
    release = blocking(AsyncMobile.release)
