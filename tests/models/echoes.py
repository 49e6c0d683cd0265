"""Adapters with no model, which the model process can import. They use the real queue."""

import threading

from stayline.providers import Audio, ContextTooLong, Listen, Speak, WordEnd
from stayline.providers._shared.adapter import Adapter
from stayline.providers._vendors.local import worker
from stayline.providers._vendors.local.manifest import LocalListenOptions


class Keyterms(Adapter, Listen):
    Options = LocalListenOptions

    async def open(self, prompt):
        self.keyterms = prompt.keyterms

    async def transcribe(self, audio, language):
        return " ".join(self.keyterms)


class Hum(Adapter, Speak):
    Options = LocalListenOptions

    def speak(self, text, language):
        def work(model, job):
            if text == "too long":
                raise ContextTooLong(text)
            cancelled = threading.Event()
            job.on_cancel = cancelled.set
            job.emit(WordEnd(100))
            for _ in range(50 if text == "flood" else 1):
                job.emit(Audio(bytes(100_000), 16_000))
            if text == "hold":
                cancelled.wait(100)
            if text == "hang":
                worker._TO_STOP_S = 0
                threading.Event().wait(100)

        return worker.shared_worker("hum", "hum", object).stream(work)
