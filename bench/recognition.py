"""Scores local recognisers on a folder of real turns, clean and through 8 kHz mu-law.

    python -m bench.recognition FOLDER [--split tune] [--model NAME ...] [--keyterm TERM ...]

`bench/turns/recorded.py` describes the folder. Each model runs on one thread. Transcripts and their
times are kept in the user's cache folder, until the recognisers' source changes.
"""

import argparse
import hashlib
import json
import statistics
import time
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import platformdirs

from bench import recognition_errors as errors
from bench.turns import recorded
from bench.turns.lines import CLEAN, PHONE, Line
from bench.turns.sounds import RATE
from bench.turns.tables import table
from stayline.providers._vendors.local import moonshine, recognisers, utterance, whisper
from stayline.providers._vendors.local.worker import Job

_CACHE = platformdirs.user_cache_path("stayline", appauthor=False) / "bench-recognition"
_LEAD_IN_MS, _TAIL_MS = 320, 64  # What the engine hands over around the speech.


class Heard(NamedTuple):
    text: str
    cpu_ms: float


@cache
def _loaded(model: str) -> recognisers.Recogniser:
    files = recognisers.files_of(model)
    files.fetch()
    return recognisers.load(files, threads=1)


def hear(model: str, turn: recorded.Turn, line: Line, keyterms: list[str]) -> Heard:
    start = max(turn.start_ms - _LEAD_IN_MS, 0) * RATE // 1000
    audio = line.deliver(turn.samples(_TAIL_MS)[start:])
    source = [Path(str(each.__file__)).read_bytes() for each in (moonshine, utterance, whisper)]
    path = _CACHE / hashlib.sha256(repr([model, keyterms, source]).encode() + audio.pcm).hexdigest()
    if not path.exists():
        recogniser, pieces = _loaded(model), []
        before = time.process_time()
        recogniser.transcribe(audio, "en", Job(pieces.append), keyterms)
        path.write_text(json.dumps([" ".join(pieces), (time.process_time() - before) * 1000]))
    return Heard(*json.loads(path.read_text()))


def _mistakes(turn: recorded.Turn, text: str) -> tuple[str, int, int]:
    """What is counted, how many were wrong, and how many there were."""
    if turn.text is None:
        return "items missed", errors.items_missed(turn.slots, text), len(turn.slots)
    spelled = turn.kind == "spelling"
    wanted = errors.symbols(turn.text, spelled)
    counted = "errors in spelled letters" if spelled else "errors in digits and words"
    return counted, errors.edits(wanted, errors.symbols(text, spelled)), len(wanted)


def _column(results: list[tuple[recorded.Turn, Heard]]) -> dict[str, str]:
    counts, times = defaultdict(list), defaultdict(list)
    for turn, heard in results:
        counted, *count = _mistakes(turn, heard.text)
        counts[f"{turn.source}: {counted}"].append(count)
        counts[f"{turn.source}: turns with an error"].append([count[0] > 0, 1])
        times[f"{turn.source}: CPU for a turn, median"].append(heard.cpu_ms)
    cells = {label: f"{statistics.median(each):.0f} ms" for label, each in times.items()}
    for label, each in counts.items():
        wrong, total = map(sum, zip(*each, strict=True))
        cells[label] = f"{wrong}/{total} ({wrong / max(total, 1):.1%})"
    unheard = sum(not heard.text for _, heard in results)
    return dict(sorted(cells.items())) | {"turns with no words": f"{unheard}/{len(results)}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", action="append", help="as in listen's `model`; may be repeated")
    parser.add_argument("--keyterm", action="append", default=[], help="may be repeated")
    parser.add_argument("--limit", type=int, help="score only this many turns")
    parser.add_argument("--show", action="store_true", help="print each transcript with an error")
    args = parser.parse_args()
    if not (turns := recorded.read(args.folder, args.split)[: args.limit]):
        parser.error(f"{args.folder} has no turns in the split '{args.split}'")
    _CACHE.mkdir(parents=True, exist_ok=True)
    columns = {}
    for model in args.model or [recognisers.MOONSHINE, recognisers.WHISPER]:
        for line in (CLEAN, PHONE):
            name = f"{Path(model).name}, {line.name}"
            results = [(turn, hear(model, turn, line, args.keyterm)) for turn in turns]
            columns[name] = _column(results)
            for turn, heard in results:
                if args.show and _mistakes(turn, heard.text)[1]:
                    print(f"{name}: {turn.text or ', '.join(turn.slots)} -> {heard.text}")
    print(table(f"{len(turns)} turns", columns))


if __name__ == "__main__":
    main()
