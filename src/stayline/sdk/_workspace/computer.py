"""The workspace's desktop, which starts on first use."""

from stayline.protocol.operations import computer as ops
from stayline.protocol.operations.base import Done
from stayline.protocol.operations.system import Link
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._workspace.port import Service


class AsyncComputer(Service):
    async def click(self, x: int, y: int, *, button: ops.Button = "left", count: int = 1) -> Done:
        return await self._port.ask(ops.Click, x=x, y=y, button=button, count=count)

    async def move(self, x: int, y: int) -> Done:
        return await self._port.ask(ops.Move, x=x, y=y)

    async def drag(
        self, from_x: int, from_y: int, to_x: int, to_y: int, *, button: ops.Button = "left"
    ) -> Done:
        return await self._port.ask(
            ops.Drag, from_x=from_x, from_y=from_y, to_x=to_x, to_y=to_y, button=button
        )

    async def scroll(self, x: int, y: int, direction: str = "down", amount: int = 1) -> Done:
        return await self._port.ask(ops.Scroll, x=x, y=y, direction=direction, amount=amount)

    async def position(self) -> ops.Position:
        return await self._port.ask(ops.GetPosition)

    async def type(self, text: str) -> Done:
        return await self._port.ask(ops.Type, text=text)

    async def press(self, *keys: str, hold: bool = False) -> Done:
        return await self._port.ask(ops.Press, keys=list(keys), hold=hold)

    async def release(self, *keys: str) -> Done:
        return await self._port.ask(ops.Release, keys=list(keys))

    async def screen_size(self) -> ops.ScreenSize:
        return await self._port.ask(ops.GetScreenSize)

    async def screenshot(self, format: str = "png") -> ops.Screenshot:
        return await self._port.ask(ops.TakeScreenshot, format=format)

    async def windows(self) -> list[ops.Window]:
        return (await self._port.ask(ops.ListWindows)).windows

    async def active_window(self) -> ops.Window | None:
        return (await self._port.ask(ops.GetActiveWindow)).window

    async def control_window(self, window_id: int, action: ops.WindowAction) -> Done:
        return await self._port.ask(ops.ControlWindow, window_id=window_id, action=action)

    async def resize_window(self, window_id: int, width: int, height: int) -> Done:
        return await self._port.ask(
            ops.ResizeWindow, window_id=window_id, width=width, height=height
        )

    async def move_window(self, window_id: int, x: int, y: int) -> Done:
        return await self._port.ask(ops.MoveWindow, window_id=window_id, x=x, y=y)

    async def installed_apps(self) -> list[ops.InstalledApp]:
        return (await self._port.ask(ops.ListInstalledApps)).apps

    async def start_app(self, command: str, *, cwd: str | None = None) -> list[ops.RunningApp]:
        return (await self._port.ask(ops.StartApp, command=command, cwd=cwd)).apps

    async def visible_apps(self) -> list[ops.RunningApp]:
        return (await self._port.ask(ops.ListVisibleApps)).apps

    async def stop_app(self, app: int | str) -> Done:
        return await self._port.ask(ops.StopApp, app=app)

    async def live_view(self, *, ttl: float = 3_600, view_only: bool = False) -> Link:
        """A URL at which a person can watch the desktop and, unless `view_only`, use it."""
        return await self._port.ask(ops.GetLiveView, ttl=ttl, view_only=view_only)


class Computer(Blocking[AsyncComputer]):
    click = blocking(AsyncComputer.click)
    move = blocking(AsyncComputer.move)
    drag = blocking(AsyncComputer.drag)
    scroll = blocking(AsyncComputer.scroll)
    position = blocking(AsyncComputer.position)
    type = blocking(AsyncComputer.type)
    press = blocking(AsyncComputer.press)
    release = blocking(AsyncComputer.release)
    screen_size = blocking(AsyncComputer.screen_size)
    screenshot = blocking(AsyncComputer.screenshot)
    windows = blocking(AsyncComputer.windows)
    active_window = blocking(AsyncComputer.active_window)
    control_window = blocking(AsyncComputer.control_window)
    resize_window = blocking(AsyncComputer.resize_window)
    move_window = blocking(AsyncComputer.move_window)
    installed_apps = blocking(AsyncComputer.installed_apps)
    start_app = blocking(AsyncComputer.start_app)
    visible_apps = blocking(AsyncComputer.visible_apps)
    stop_app = blocking(AsyncComputer.stop_app)
    live_view = blocking(AsyncComputer.live_view)
