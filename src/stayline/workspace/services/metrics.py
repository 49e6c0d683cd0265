"""What a workspace uses. Inside, /proc/meminfo shows the host, so the cgroup is asked."""

import asyncio

from stayline.protocol.operations.system import GetMetrics, Metrics
from stayline.workspace.client import Lost
from stayline.workspace.handle import WorkspaceHandle, checked
from stayline.workspace.services import serves

_FIRST_SAMPLE_S = 0.1


@serves(GetMetrics)
async def get_metrics(handle: WorkspaceHandle, _: GetMetrics) -> Metrics:
    if not handle.last_metrics:
        await _measure(handle)
        await asyncio.sleep(_FIRST_SAMPLE_S)
    return await _measure(handle)


async def _measure(handle: WorkspaceHandle) -> Metrics:
    if not (instance := handle.instance):
        raise Lost
    limits = instance.enforced
    inside = await handle.ask("usage.measure", {"walk_disk": not limits.disk_mb})
    outside, now = instance.usage(), asyncio.get_running_loop().time()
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
    then, before = handle.last_metrics or (now, metrics)
    handle.last_metrics = now, metrics

    def per_s(counter: str) -> float:
        growth: float = getattr(metrics, counter) - getattr(before, counter)
        return max(growth, 0) / max(now - then, 1e-3)

    rates = {
        "cpu_percent": 100 * per_s("cpu_seconds"),
        "received_bytes_per_s": per_s("received_bytes"),
        "sent_bytes_per_s": per_s("sent_bytes"),
    }
    return metrics.model_copy(update={name: round(rate, 1) for name, rate in rates.items()})
