"""The code service: a queue of cells, and the one thread that runs them."""

import threading
from collections import deque

from . import interpreter, kernels, scripts
from .cell import Cell, Json, interruption
from .children import start_thread
from .wire import Refusal

_MAX_QUEUED = 64
_KEPT_CELLS, _KEPT_BYTES = 128, 16 * 2**20

_lock = threading.Lock()
_cells: dict[str, Cell] = {}
_queue: deque[Cell] = deque()  # The first is the one that runs.
_refusals: dict[str, Refusal] = {}
_kernels: dict[str, kernels.Kernel] = {}
_lost_unseen: set[str] = set()  # The languages whose kernels died between cells.
_working = False


def start(code: str, language: str, timeout: float, stream: bool, threads: int) -> Json:
    global _working
    kernels.require(language)
    cell = Cell(code, language, timeout, stream, threads)
    with _lock:
        if len(_queue) >= _MAX_QUEUED:
            raise Refusal("limit_reached", f"{_MAX_QUEUED} cells are queued. Wait for them.")
        if not _working:
            start_thread(_work)
            _working = True
        _forget_old()
        _cells[cell.id] = cell
        _queue.append(cell)
    interpreter.wake()
    return {"id": cell.id}


def read(id: str, after: int, wait: float) -> Json:
    cell = _get(id)
    cell.forget(after)
    interpreter.wake()
    output = cell.read(wait)
    if refusal := _refusals.get(id):
        raise refusal
    return output


def interrupt(id: str | None) -> None:
    with _lock:
        cell = _get(id) if id else next(iter(_queue), None)
        if cell and cell in _queue:
            cell.stop()
            if cell is not _queue[0]:
                _queue.remove(cell)
                cell.finish(interruption())
    interpreter.wake()


def restart() -> None:
    """The next cell starts a kernel. One that is still starting is as good as new."""
    with _lock:
        _lost_unseen.clear()
        for kernel in _kernels.values():
            if kernel.has_state:
                kernel.retired = True
                kernel.child.kill()


def _get(id_: str) -> Cell:
    if cell := _cells.get(id_):
        return cell
    raise Refusal("not_found", f"There is no cell '{id_}'. Only the latest are kept.")


def _forget_old() -> None:
    size = 0
    for count, cell in enumerate(reversed([cell for cell in _cells.values() if cell.result])):
        if count >= _KEPT_CELLS or size > _KEPT_BYTES:
            del _cells[cell.id]
            _refusals.pop(cell.id, None)
        size += cell.size


def _work() -> None:
    while True:
        _bury_kernels()
        if _queue:
            _attempt(_queue[0])
            with _lock:
                _queue.popleft()
        else:
            interpreter.idle(list(_kernels.values()))


def _attempt(cell: Cell) -> None:
    try:
        if cell.stopped_at:
            cell.finish(interruption())
        elif scripts.is_script(cell):
            scripts.run(cell)
        else:
            _run_in_kernel(cell)
    except Exception as error:
        if not isinstance(error, Refusal):
            code = "limit_reached" if scripts.is_exhaustion(error) else "workspace_failed"
            error = Refusal(code, f"The code could not be run: {error}")
        _refusals[cell.id] = error
        cell.finish(None)


def _run_in_kernel(cell: Cell) -> None:
    if not (kernel := _kernels.get(cell.language)):
        kernel = kernels.boot(cell.language, cell.threads)
        with _lock:
            _kernels[cell.language] = kernel
    if cell.stopped_at:
        cell.finish(interruption())
        return
    cell.state_lost = cell.language in _lost_unseen
    _lost_unseen.discard(cell.language)
    kernel.run(cell)


def _bury_kernels() -> None:
    with _lock:
        for language, kernel in list(_kernels.items()):
            if kernel.retired or kernel.exit_code is not None:
                if kernel.has_state and not kernel.retired:
                    _lost_unseen.add(language)
                _kernels.pop(language).close()


OPERATIONS = {f.__name__: f for f in (start, read, interrupt, restart)}
