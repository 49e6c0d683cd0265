"""Inputs and outputs for `Agent.run`."""

from stayline.io._console import Console
from stayline.io._devices import Microphone, Speaker
from stayline.io._files import AudioFile, Recorder

__all__ = ["AudioFile", "Console", "Microphone", "Recorder", "Speaker"]
