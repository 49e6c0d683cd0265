"""What a workspace uses. Inside, /proc/meminfo shows the host, so the cgroup is asked."""

import asyncio
import time
from contextlib import suppress

from pydantic import BaseModel

from stayline.protocol.operations.system import GetMetrics, Metrics
from stayline.workspace.client import Lost
from stayline.workspace.handle import WorkspaceHandle, checked
from stayline.workspace.services import serves

_FIRST_SAMPLE_S = 0.1
_NOTE = "metrics.json"


class _Sample(BaseModel):
    instance_id: str
    at: float
    metrics: Metrics

    def per_s(self, counter: str, last: "_Sample") -> float:
        growth: float = getattr(self.metrics, counter) - getattr(last.metrics, counter)
        return max(growth, 0) / max(self.at - last.at, 1e-3)


@serves(GetMetrics)
async def get_metrics(handle: WorkspaceHandle, _: GetMetrics) -> Metrics:
    """Rates are since the last sample, which is in a file because any worker may be asked next."""
    note, last, sample = handle.folder / _NOTE, None, await _measure(handle)
    with suppress(OSError, ValueError):
        last = _Sample.model_validate_json(note.read_bytes())
    if not (last and last.instance_id == sample.instance_id):
        await asyncio.sleep(_FIRST_SAMPLE_S)
        last, sample = sample, await _measure(handle)
    with suppress(OSError):  # Metrics are most wanted when the disk is full.
        note.write_text(sample.model_dump_json())
    rates = {
        "cpu_percent": 100 * sample.per_s("cpu_seconds", last),
        "received_bytes_per_s": sample.per_s("received_bytes", last),
        "sent_bytes_per_s": sample.per_s("sent_bytes", last),
    }
    return sample.metrics.model_copy(update={name: round(rate, 1) for name, rate in rates.items()})


async def _measure(handle: WorkspaceHandle) -> _Sample:
    if not (instance := handle.instance):
        raise Lost
    limits = instance.enforced
    inside = await handle.ask("usage.measure", {"walk_disk": not limits.disk_mb})
    outside, now = instance.usage(), time.monotonic()
    metrics = checked(
        Metrics,
        {
            **inside,
            "oom_kills": None,
            **outside,
            "source": "cgroup" if "memory_bytes" in outside else "processes",
            "cpu_percent": 0,
            "cpu_limit": limits.cpus,
            "memory_limit_bytes": limits.memory_mb and limits.memory_mb << 20,
            "disk_limit_bytes": limits.disk_mb and limits.disk_mb << 20,
        },
    )
    return _Sample(instance_id=instance.id, at=now, metrics=metrics)
