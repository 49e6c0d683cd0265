import os
import signal

from stayline.process.lifeline import signal_when_orphaned

if __name__ == "__main__":
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal_when_orphaned(signal.SIGCONT)  # So that even a stopped one sees its input end.

    from stayline.providers._model_process.host import serve

    serve()
    os._exit(0)  # It has nothing to save, and a model's thread may never return.
