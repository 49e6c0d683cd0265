"""Models that run on this machine. Their runtimes are imported only when a model is used."""

from stayline.providers._local.listen import LocalListen
from stayline.providers._local.speak import LocalSpeak
from stayline.providers._local.think import LocalThink

__all__ = ["LocalListen", "LocalSpeak", "LocalThink"]
