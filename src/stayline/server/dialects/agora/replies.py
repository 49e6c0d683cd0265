"""Sessions, history and turns, as Agora's clients read them."""

from collections.abc import Sequence
from typing import Any

from stayline.protocol.specs import Status
from stayline.protocol.views import Message, SessionInfo, SessionSummary, Turn
from stayline.server.dialects.agora.stand_ins import replaced_in
from stayline.server.dialects.fields import given

Json = dict[str, Any]

STATUSES: dict[Status, tuple[str, int]] = {
    "idle": ("IDLE", 0),
    "starting": ("STARTING", 1),
    "running": ("RUNNING", 2),
    "paused": ("RUNNING", 2),
    "stopping": ("STOPPING", 3),
    "stopped": ("STOPPED", 4),
    "error": ("FAILED", 6),
}
# What Agora has no word for keeps ours.
_STARTS = {
    "voice": "voice_input",
    "say": "api_speak",
    "text": "api_think",
    "silence": "silence_timeout",
}
_INTERRUPTERS = {
    "speech": "start_of_speech",
    "say": "api_speak",
    "think": "api_think",
    "interrupt": "api_interrupt",
    "stop": "api_leave",
}
_SEGMENTS = {"listen": "asr_ttlw", "think": "llm_ttft", "clause": "llm_ftfs", "speak": "tts_ttfb"}


def created(info: SessionInfo) -> Json:
    return {
        "agent_id": info.id,
        "create_ts": info.created_at_ms // 1000,
        "status": STATUSES[info.status][0],
    }


def accepted(info: SessionInfo) -> Json:
    return {"agent_id": info.id, "channel": info.channel, "start_ts": _start_ts(info)}


def listed(session: SessionSummary) -> Json:
    status = STATUSES[session.status][0]
    return {"agent_id": session.id, "status": status, "start_ts": _start_ts(session)}


def agent(info: SessionInfo) -> Json:
    replaced = replaced_in(info)
    return listed(info) | given(
        name=info.name,
        channel=info.channel,
        stop_ts=info.stopped_at_ms and info.stopped_at_ms // 1000,
        message=info.reason,
        stages=[
            stage.model_dump(exclude_none=True) | given(stands_in_for=replaced.get(stage.role))
            for stage in info.stages
        ],
    )


def content(message: Message) -> Json:
    return {"role": message.role, "content": message.content}


def history(info: SessionInfo, contents: Sequence[Json]) -> Json:
    return listed(info) | {"contents": [each for each in contents if each["role"] != "tool"]}


def turns(info: SessionInfo, every: Sequence[str], index: int, size: int) -> Json:
    """`every` turn is JSON text, as only one page of them is wanted."""
    page = map(Turn.model_validate_json, every[(index - 1) * size : index * size])
    pages = max(1, -(-len(every) // size))
    return {
        "agent_id": info.id,
        "name": info.name,
        "channel": info.channel,
        "total_turn_count": len(every),
        "pagination": {"page_index": index, "total_pages": pages, "is_last_page": index >= pages},
        "turns": [_turn(info, turn) for turn in page],
    }


def _start_ts(session: SessionSummary) -> int:
    return (session.started_at_ms or session.created_at_ms) // 1000


def _turn(info: SessionInfo, turn: Turn) -> Json:
    start = {
        "start_at": turn.started_at_ms,
        "type": _STARTS.get(turn.cause, turn.cause),
        "metadata": _start_metadata(turn),
    }
    segments = [
        {"name": _SEGMENTS.get(stage, stage), "latency": ms} for stage, ms in turn.stages_ms.items()
    ]
    return given(
        agent_id=info.id,
        channel=info.channel,
        turn_id=turn.turn,
        start=start,
        end=_end(turn) if turn.outcome else None,
        metrics=given(e2e_latency_ms=turn.latency_ms, segmented_latency_ms=segments),
    )


def _start_metadata(turn: Turn) -> Json:
    if turn.cause == "silence":
        return {"action": "think" if "think" in turn.stages_ms else "speak"}
    return {"transport": "http"} if turn.cause == "say" else {}


def _end(turn: Turn) -> Json:
    reason, metadata = turn.reason or "", {}
    if turn.outcome == "interrupted":
        metadata = {"caused_by": _INTERRUPTERS.get(reason, reason)}
        if reason in ("say", "interrupt"):
            metadata["transport"] = "http"
    elif turn.outcome == "error":
        kind = "LLM_REQUEST_ERR" if reason == "provider_failed" else "INTERNAL_ERR"
        metadata = {"reason": kind, "details": reason}
    outcome = "ignored" if turn.outcome == "passed" else turn.outcome
    return {"end_at": turn.ended_at_ms, "type": outcome, "metadata": metadata}
