"""The time to import the SDK, against what a Pipecat agent imports.

Usage: python -m bench.imports [PYTHON_THAT_HAS_PIPECAT]
"""

import subprocess
import sys
from statistics import median

PIPECAT = (
    "import pipecat.audio.vad.silero, pipecat.pipeline.pipeline, pipecat.services.llm_service,"
    " pipecat.services.stt_service, pipecat.services.tts_service,"
    " pipecat.processors.aggregators.llm_response_universal, pipecat.transports.websocket.fastapi"
)


def cpu_ms(python: str, statement: str) -> float:
    code = f"import time; t = time.process_time(); {statement}; print(time.process_time() - t)"
    runs = [
        subprocess.check_output([python, "-c", code], stderr=subprocess.DEVNULL) for _ in range(7)
    ]
    return median(map(float, runs)) * 1000


def main() -> None:
    peer = cpu_ms(sys.argv[1], PIPECAT) if sys.argv[1:] else None
    if peer:
        print(f"{peer:6.0f} ms  a Pipecat agent")
    for statement in ("import stayline", "from stayline import Agent, OpenAI, Stayline, tool"):
        own = cpu_ms(sys.executable, statement)
        print(f"{own:6.0f} ms  {statement}" + (f"  ({own / peer:.2f} of Pipecat)" if peer else ""))


if __name__ == "__main__":
    main()
