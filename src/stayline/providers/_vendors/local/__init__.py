"""Models that run on this machine. Their runtimes are imported only when a model is used."""

from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.speak import LocalSpeak
from stayline.providers._vendors.local.think import LocalThink

__all__ = ["LocalListen", "LocalSpeak", "LocalThink"]
