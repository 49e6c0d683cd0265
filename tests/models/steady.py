"""The local models, made to give the same output for the same input.

The recognisers and the language model decode greedily as it is. Piper draws fresh noise for each
sentence, so a word that is made out in one run is misheard in another.

The same input may still be read differently on another CPU, and a call cuts its audio at a slightly
different sample each time. So assert only on words that survive a shift, a change of volume and a
little noise, and on a language model's choices that are not close.
"""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.speak import LocalSpeak
from stayline.providers._vendors.local.store import cache_folder
from stayline.providers._vendors.local.think import LocalThink
from tests.models.local_stages import SMALL_LLAMA, make, voiced


def mirror_cache(folder):
    """Links the cache of models into this folder, with each voice set to draw no noise."""
    for stage in LocalListen, LocalThink, LocalSpeak:
        make(stage).fetch()
    make(LocalThink, model=SMALL_LLAMA).fetch()
    for file in filter(lambda path: path.is_file(), cache_folder().absolute().glob("*/*")):
        copy = folder / file.parent.name / file.name
        copy.parent.mkdir(exist_ok=True)
        if file.name.endswith(".onnx.json"):
            voice = json.loads(file.read_bytes())
            voice["inference"] |= {"noise_scale": 0, "noise_w": 0}
            copy.write_text(json.dumps(voice))
        else:
            copy.symlink_to(file)
    return folder


def clearly_spoken(text):
    """For words that have to be heard right. In espeak-ng's voice, "France" can be "friends"."""
    with ThreadPoolExecutor() as pool:  # This thread may be running a loop.
        return pool.submit(asyncio.run, voiced(make(LocalSpeak), text)).result().resampled(16_000)
