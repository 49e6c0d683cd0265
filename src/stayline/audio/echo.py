"""Tells the agent's own voice, coming back down the line, from the caller's.

It is a gate and not a canceller, and does nothing until the microphone hears speech while the agent
is talking, so a call with no echo pays next to nothing. A window is echo if it has the waveform of
something just sent. Once that has happened a few times at one delay, a window is also echo if it is
no louder than the echo should be, which covers a room's reverberation.

An echo that is not far above the line's noise is speech to the detector before so short a stretch
of it can be matched. So the start of any faint sound is also compared over a longer stretch.
"""

from collections import deque

import numpy as np
import soxr
from numpy.typing import NDArray

from stayline.audio.convert import Converter
from stayline.audio.silero import WINDOW_MS
from stayline.protocol.specs import AudioFormat

Samples = NDArray[np.float32]
_RATE = 8_000
_WINDOW = _RATE * WINDOW_MS // 1000
_COMPARED_WINDOWS, _FAINT_WINDOWS = 4, 12
_QUIET = np.zeros(_FAINT_WINDOWS * _WINDOW, np.float32)  # What comes before a first word.
_KEPT = 12_000  # What is sent ahead, the round trip and the device's own delay, at most.
_FFT = 2**14
_LINGER_WINDOWS = 1_300 // WINDOW_MS
_LIKENESS = 0.5  # Two voices seldom correlate this well for 128 ms.
_LIKENESS_AT_KNOWN_DELAY = 0.3
_LOUDEST_GAIN = 0.7  # In power.
_MATCHES_TO_TRUST, _MISSES_TO_DOUBT = 3, 25
_ONSET_WINDOWS, _RARELY = 4, 12
_DRIFT = 16
_HEADROOM = 5  # In power. A caller must be this much louder than the echo to be heard over it.
# In power, over the quietest window lately. Measured on telephone audio: a faint echo's likeness
# was 0.21 or more, and a faint caller's 0.17 or less. Below `_TOO_FAINT` neither can be made out.
_TOO_FAINT, _FAINT, _FAINT_LIKENESS = 4, 40, 0.19
_SPEECH_BAND = slice(300 * WINDOW_MS // 1000, 3_400 * WINDOW_MS // 1000)
_SPEECH_WINDOWS, _GAP_WINDOWS = 3, 10  # What begins the caller's speech, and what ends it.
_REVERBERATION = 0.6 ** np.arange(9, -1, -1)  # The power left of each window before.


class EchoGate:
    def __init__(self, heard_rate: int, sent: AudioFormat) -> None:
        self._step, self._sent_format = heard_rate // _RATE, sent
        self._unread: deque[bytes] = deque()
        self._unread_bytes, self._most_unread = 0, sent.bytes_in(_KEPT * 1000 // _RATE)
        self._converter: Converter | None = None
        self._sent: Samples = _QUIET
        self._heard: deque[bytearray] = deque(maxlen=_FAINT_WINDOWS)
        self._lingers = self._voiced_run = self._sent_bytes = 0
        self._at: int | None = None  # Where in `_sent` the echo of the latest window ends.
        self._gain, self._matches, self._misses = 0.0, 0, 0
        self._noise = float("inf")  # The line's own, in power.
        self._passed_run = self._caller_lingers = 0

    @property
    def agent_audible(self) -> bool:
        quiet_windows = _LINGER_WINDOWS - self._lingers
        return self._lingers > 0 and (self._matches > 0 or quiet_windows < 10)

    def sent(self, chunk: bytes) -> None:
        if not self._lingers:
            self._sent, self._unread_bytes, self._sent_bytes = _QUIET, 0, 0
            self._unread.clear()
        self._lingers = _LINGER_WINDOWS
        self._unread.append(chunk)
        self._unread_bytes += len(chunk)
        self._sent_bytes += len(chunk)
        while self._unread_bytes > self._most_unread and len(self._unread) > 1:
            self._unread_bytes -= len(self._unread.popleft())
            self._at = None

    def is_echo(self, window: bytearray, *, voiced: bool) -> bool:
        """Takes every window that is heard, in order."""
        self._heard.append(window)
        if not (voiced or self._lingers or self._caller_lingers):
            self._at, self._voiced_run, self._passed_run = None, 0, 0
            return False
        echo = self._is_plain_echo(voiced) or (voiced and self._is_faint_echo())
        self._passed_run = self._passed_run + 1 if voiced and not echo else 0
        speaks = self._passed_run >= (1 if self._caller_lingers else _SPEECH_WINDOWS)
        self._caller_lingers = _GAP_WINDOWS if speaks else max(self._caller_lingers - 1, 0)
        return echo

    def _is_faint_echo(self) -> bool:
        """Once the caller is speaking, the faint parts of their words are left alone."""
        if self._caller_lingers or not self.agent_audible:
            return False
        heard = self._latest(_FAINT_WINDOWS)
        spectra = np.fft.rfft(heard.reshape(-1, _WINDOW) * np.hanning(_WINDOW))
        powers = np.square(np.abs(spectra[:, _SPEECH_BAND])).sum(axis=1)
        if powers[-1] < _TOO_FAINT * powers.min():
            return True
        tracked = self._matches >= _MATCHES_TO_TRUST and self._at is not None
        if tracked or powers[-1] >= _FAINT * powers.min():
            return False
        self._read_sent()
        return bool(_likeness(heard, self._sent).max() >= _FAINT_LIKENESS)

    def _is_plain_echo(self, voiced: bool) -> bool:
        self._voiced_run = self._voiced_run if voiced else 0
        if not self._lingers:
            self._at = None
            return False
        self._lingers -= 1
        if self._at is not None:
            self._at += _WINDOW
        trusted = self._matches >= _MATCHES_TO_TRUST
        if not (voiced or trusted) or len(self._heard) < _COMPARED_WINDOWS:
            return False
        if not self.agent_audible and self._sent_bytes > self._most_unread:
            return False  # The reply was longer than any delay, so its echo would have come by now.
        self._voiced_run += 1
        if not self._matches and self._voiced_run > _ONSET_WINDOWS and self._voiced_run % _RARELY:
            return False  # A search is dear, and speech that did not begin as echo seldom turns so.
        self._read_sent()
        heard = self._latest(_COMPARED_WINDOWS)
        power = float(np.square(heard[-_WINDOW:]).mean())
        self._noise = min(power, self._noise * 1.05 + 1)
        if trusted and self._explains(heard):
            if voiced:
                self._match(heard, anywhere=False)
            return True
        if not voiced and self._at is not None:
            return False
        return self._match(heard, anywhere=True) and self._explains(heard)

    def _latest(self, windows: int) -> Samples:
        raw = np.frombuffer(b"".join(list(self._heard)[-windows:]), "<i2").astype(np.float32)
        # Filtered as the sent audio is, or the top of an "s" would fold down and go unexplained.
        return raw if self._step == 1 else soxr.resample(raw, self._step * _RATE, _RATE, "LQ")

    def _read_sent(self) -> None:
        if not self._unread:
            return
        target = AudioFormat(sample_rate=_RATE)
        self._converter = self._converter or Converter(self._sent_format, target)
        fresh = np.frombuffer(self._converter.feed(b"".join(self._unread)), "<i2")
        self._unread.clear()
        self._unread_bytes = 0
        joined = np.concatenate([self._sent, fresh.astype(np.float32)])
        self._sent = joined[-_KEPT:]
        if self._at is not None:
            self._at -= len(joined) - len(self._sent)

    def _explains(self, heard: Samples) -> bool:
        if self._at is None or self._at < 0:
            return False
        span, start = len(_REVERBERATION) * _WINDOW, self._at - len(_REVERBERATION) * _WINDOW
        lately = np.zeros(span, np.float32)
        part = self._sent[max(start, 0) : self._at]
        lately[max(-start, 0) :][: len(part)] = part
        powers = np.square(lately).reshape(-1, _WINDOW).mean(axis=1)
        expected = self._gain * (powers * _REVERBERATION).max()
        return bool(np.square(heard[-_WINDOW:]).mean() <= _HEADROOM * (expected + self._noise))

    def _match(self, heard: Samples, *, anywhere: bool) -> bool:
        """Looks for what was heard in what was sent, and learns the delay and the gain from it."""
        size, sent = len(heard), self._sent
        near = None if self._at is None else self._at - size
        first = 0 if anywhere or near is None else max(near - _DRIFT, 0)
        searched = sent if anywhere or near is None else sent[first : max(near + size + _DRIFT, 0)]
        if len(searched) < size:
            return False
        likeness = _likeness(heard, searched)
        best = int(likeness.argmax())
        same_delay = near is not None and abs(first + best - near) <= _DRIFT
        gain = float(np.square(heard).sum() / (np.square(searched[best:][:size]).sum() + 1))
        needed = _LIKENESS_AT_KNOWN_DELAY if same_delay else _LIKENESS
        if likeness[best] < needed or gain > _LOUDEST_GAIN:
            self._misses += not anywhere
            if self._misses > _MISSES_TO_DOUBT:
                self._at, self._matches, self._misses = None, 0, 0
            return False
        if self._matches < _MATCHES_TO_TRUST:
            self._matches, self._gain = self._matches + 1 if same_delay else 1, gain
        else:  # A caller who speaks over the echo must not raise the gate.
            self._gain += 0.2 * (min(gain, 1.5 * self._gain) - self._gain)
        self._at, self._misses = first + best + size, 0
        return True


def _likeness(heard: Samples, sent: Samples) -> Samples:
    """Their correlation at each offset. The bass is cut, as any two voices are alike there."""
    heard, sent = heard[1:] - 0.9 * heard[:-1], sent[1:] - 0.9 * sent[:-1]
    size = len(heard)
    products: NDArray[np.floating]
    if len(sent) - size <= 4 * _DRIFT:
        products = np.correlate(sent, heard)
    else:
        spectrum = np.fft.rfft(sent, _FFT) * np.fft.rfft(heard, _FFT).conj()
        products = np.fft.irfft(spectrum, _FFT)[: len(sent) - size + 1]
    total = np.concatenate([[0], np.cumsum(np.square(sent, dtype=np.float64))])
    energies = (total[size:] - total[:-size] + size) * (np.square(heard).sum() + size)
    likeness: Samples = np.abs(products) / np.sqrt(energies)
    return likeness
