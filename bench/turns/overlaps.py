"""What a sound does to a long reply: an interruption, a cough, a listening noise or its echo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, pairwise, product

import numpy as np

from bench.turns.call import FRAME_MS, Record, Scene
from bench.turns.corpus import Clip
from bench.turns.lines import Line
from bench.turns.tables import percentile, share, table

ROOMS = {"plain": 0.0, "in a room": 0.4}
_GROUPS = ("interruption", "word", "listening", "cough")
_TAIL_MS = 3_000
_TARGET_MS = 200


@dataclass(frozen=True)
class Overlap:
    scene: Scene
    record: Record

    @property
    def ended(self) -> bool:
        return self.record.reply_cut_ms is not None

    @property
    def interrupted(self) -> bool:
        """By the sound, and not by an echo before it."""
        return self.ended and self.record.reply_cut_ms >= self.scene.start_ms

    @property
    def quiet_ms(self) -> float:
        """From the start of the sound until the speaker first stops."""
        times = (frame * FRAME_MS - self.scene.start_ms for frame in self._stops())
        return next((at_ms for at_ms in times if at_ms >= 0), float("inf"))

    @property
    def stutters(self) -> int:
        """How many times the speaker stopped and then went on."""
        return sum(any(self._playing()[frame:]) for frame in self._stops())

    @property
    def held_ms(self) -> int:
        playing = self._playing()
        return playing[playing.index(True) :].count(False) * FRAME_MS

    def _playing(self) -> list[bool]:
        cut_ms = self.record.reply_cut_ms
        return self.record.playing[: None if cut_ms is None else cut_ms // FRAME_MS + 3]

    def _stops(self) -> list[int]:
        return [at for at, (was, now) in enumerate(pairwise(self._playing()), 1) if was > now]


def scenes(clips: Sequence[Clip], line: Line, over_echo: Sequence[Clip]) -> list[Scene]:
    """The interruptions in `over_echo` take turns to be made over each reply's echo, in pairs."""
    random, made = np.random.default_rng(0), []
    replies = [clip for clip in clips if clip.group == "reply"]

    def add(sound: Clip, reply: Clip, room: float | None = None) -> None:
        start_ms = int(random.integers(1_000, 3_000))
        length_ms = min(start_ms + sound.duration_ms + _TAIL_MS, reply.duration_ms - 200)
        made.append(Scene(line, len(made), length_ms, sound, start_ms, reply, room))

    for sound in clips:
        if sound.group in _GROUPS:
            others = [reply for reply in replies if reply.voice != sound.voice]
            add(sound, others[len(made) % len(others)])
    interruptions = cycle(over_echo)
    for reply, room in product(replies, ROOMS.values()):
        made.append(Scene(line, len(made), reply.duration_ms - 200, None, 0, reply, room))
        for sound in islice(interruptions, 2):
            add(sound, reply, room)
    return made


def report(columns: dict[str, list[Overlap]]) -> str:
    barge_in = table("Barge-in", {name: _barge_in(each) for name, each in columns.items()})
    echo = table("Echo", {name: _echo(each) for name, each in columns.items()})
    return f"{barge_in}\n\n{echo}"


def _spread(values: Sequence[float]) -> str:
    if not values:
        return "-"
    return f"{percentile(values, 50):.0f} / {percentile(values, 95):.0f}".replace("inf", "never")


def _barge_in(overlaps: list[Overlap]) -> dict[str, str]:
    dry = [each for each in overlaps if each.scene.reverberation_s is None]
    real, words, listening, coughs = (
        [each for each in dry if each.scene.sound.group == group] for group in _GROUPS
    )
    figures = {
        "Interruptions that end the reply": share([each.interrupted for each in real]),
        "Until quiet, p50 / p95 (ms)": _spread([each.quiet_ms for each in real]),
        f"Quiet within {_TARGET_MS} ms": share([each.quiet_ms <= _TARGET_MS for each in real]),
        "Lone words that end it": share([each.interrupted for each in words]),
    }
    for name, group in {"Coughs": coughs, "Listening noises": listening}.items():
        figures[f"{name} that do not end it"] = share([not each.ended for each in group])
        for kind in dict.fromkeys(each.scene.sound.kind for each in group if group is listening):
            kept = [not each.ended for each in group if each.scene.sound.kind == kind]
            figures[f"- {kind}"] = share(kept)
        held = [each.held_ms for each in group if not each.ended]
        figures[f"{name} that hold it"] = share([held_ms > 0 for held_ms in held])
        figures[f"{name}: if held, p50 / p95 (ms)"] = _spread([ms for ms in held if ms])
    return figures


def _echo(overlaps: list[Overlap]) -> dict[str, str]:
    figures = {}
    for name, room in ROOMS.items():
        here = [each for each in overlaps if each.scene.reverberation_s == room]
        alone = [each for each in here if not each.scene.sound]
        spoken = [each for each in here if each.scene.sound]
        # A speaker that its own echo has stopped already cannot be timed.
        timed = [each for each in spoken if each.record.playing[each.scene.start_ms // FRAME_MS]]
        figures |= {
            f"Replies ended by their echo, {name}": share([each.ended for each in alone]),
            f"False turns, {name}": str(sum(len(each.record.turns_ms) for each in alone)),
            f"Stutters, {name}": str(sum(each.stutters for each in alone)),
            f"Interruptions that end it, {name}": share([each.interrupted for each in spoken]),
            f"Until quiet, p50 / p95 (ms), {name}": _spread([each.quiet_ms for each in timed]),
        }
    return figures


def misses(overlaps: Sequence[Overlap]) -> Iterator[str]:
    for each in overlaps:
        scene, sound = each.scene, each.scene.sound
        if sound and sound.group in ("interruption", "word"):
            missed = not each.interrupted or each.quiet_ms > _TARGET_MS
        else:
            missed = each.ended or (not sound and each.stutters)
        if missed:
            what = f"{sound.group} | {sound.voice} | {sound.text}" if sound else "echo alone"
            yield (
                f"{what} | {scene.line.name} | echo {scene.reverberation_s} | "
                f"{each.record.transcripts} | from {scene.start_ms} ms, quiet in {each.quiet_ms}, "
                f"cut at {each.record.reply_cut_ms}, {each.stutters} stutters"
            )
