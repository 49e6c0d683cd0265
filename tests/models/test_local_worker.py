import asyncio
import threading

import pytest

from stayline.providers import ProviderError
from stayline.providers._vendors.local.worker import MAX_WAITING, Worker


@pytest.fixture
def worker():
    worker = Worker("the model", object)
    yield worker
    worker.stop()
    worker.join()


async def occupy(worker):
    """Starts a job that runs until it is cancelled."""

    def work(model, job):
        cancelled = threading.Event()
        job.on_cancel = cancelled.set
        job.emit("begun")
        cancelled.wait()

    stream = worker.stream(work)
    await anext(stream)
    return stream


async def queued(worker, work):
    task = asyncio.create_task(worker.run(work))
    await asyncio.sleep(0)
    return task


async def test_a_job_cancelled_while_waiting_never_runs(worker):
    ran, running = [], await occupy(worker)
    task = await queued(worker, lambda model, job: ran.append("cancelled"))
    task.cancel()
    await asyncio.wait([task])
    await running.aclose()
    await worker.run(lambda model, job: ran.append("next"))
    assert ran == ["next"]


async def test_a_full_queue_refuses_work_until_a_job_is_cancelled(worker):
    running = await occupy(worker)
    tasks = [await queued(worker, lambda model, job: None) for _ in range(MAX_WAITING)]
    with pytest.raises(ProviderError, match="queue for the model is full"):
        await worker.run(lambda model, job: None)
    tasks[0].cancel()
    await asyncio.wait(tasks[:1])
    last = await queued(worker, lambda model, job: job.emit("ran"))
    await running.aclose()
    assert await last == ["ran"]


async def test_a_failed_job_leaves_the_worker_usable(worker):
    with pytest.raises(ProviderError, match="the model failed: division by zero"):
        await worker.run(lambda model, job: 1 / 0)
    assert await worker.run(lambda model, job: job.emit(1)) == [1]


def test_one_load_serves_several_event_loops(worker):
    assert asyncio.run(worker.loaded()) is asyncio.run(worker.run(lambda m, job: job.emit(m)))[0]
