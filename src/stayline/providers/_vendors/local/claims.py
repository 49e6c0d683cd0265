"""Stops a small model from saying that it has booked, sent or paid what no tool did. In English."""

import re
from collections.abc import Callable

from stayline.protocol.fields import base_language
from stayline.protocol.prompt import Prompt

_RECENT = 5  # Messages, within which a request may still be under discussion.
_VERBS = (
    "book|reserve|schedule|reschedule|cancel|confirm|order|send|email|text|call|pay|transfer|refund"
    "|set|add|put|place|make|move|change|update|arrange|remind|buy|charge|turn|save|delete|process"
)
_DONE = (
    "booked|reserved|scheduled|rescheduled|cancell?ed|confirmed|ordered|sent|emailed|texted|paid"
    "|transferred|refunded|set|added|placed|moved|changed|updated|arranged|charged|saved|deleted"
    "|processed"
)
_THINGS = "table|room|appointment|reservation|booking|taxi|cab|ticket|flight|alarm|reminder|timer"
_REQUEST = re.compile(rf"\b({_VERBS}|{_THINGS})\b", re.IGNORECASE)
_ACT = re.compile(r"\b(book|reserve|schedule|reschedule|cancel|pay|send|refund)\b", re.IGNORECASE)
_LOOKUP = re.compile(r"(look_?up|get|find|search|check|list|fetch)_")
_SOON = r"(?:(?:just|now|already|successfully|all|go ahead and|gone ahead and) )*"
_CLAIM = re.compile(
    rf"\b(?:I|we)(?:'ve| have)? {_SOON}(?:{_DONE}|made|put|called|bought|turned)\b"
    rf"|\b(?:I|we)(?:'ll| will|'m going to| am going to) {_SOON}(?:{_VERBS})\b"
    rf"|\bI(?:'m| am) {_SOON}(?:book|reserv|schedul|cancell?|order|send|sett|transferr)ing\b"
    rf"|\b(?:it|that|you|(?:your|the (?:{_THINGS}|order|email|message|text|payment))[\w :,]*?)"
    rf"(?:'s|'re|'ve|'ll| is| are| was| has| have| will) {_SOON}(?:been |be )?"
    rf"{_SOON}(?:{_DONE}|made|on its way)\b"
    rf"|\b(?:I|we|you)(?: now)?(?: have|'ve got) (?:you down|(?:a|an|your) (?:{_THINGS}))\b"
    rf"|^\W*(?:(?:\w+ ){{0,2}}(?<!not )(?:{_DONE})|done)(?: for| to|[.!,])",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r".*?(?:[.!?]\s|\n)", re.DOTALL)
_CANNOT = "Sorry, I can't do that from here."
_HAVE_NOT = "Sorry, I haven't done that. Could you tell me again what you need?"


class ClaimGuard:
    """For a reply that no call can follow. After a request, it passes on only whole sentences."""

    def __init__(self, prompt: Prompt, emit: Callable[[str], None]) -> None:
        self._emit, self._held = emit, ""
        self._watching = _has_open_request(prompt)
        self._instead = _HAVE_NOT if prompt.tools else _CANNOT
        self._instructions = prompt.instructions.lower()

    def feed(self, text: str) -> bool:
        """Says whether the reply has been cut off."""
        if not self._watching:
            self._emit(text)
            return False
        self._held += text
        while sentence := _SENTENCE.match(self._held):
            self._held = self._held[sentence.end() :]
            if self._pass_on(sentence[0]):
                return True
        return False

    def finish(self) -> None:
        if self._held:
            self._pass_on(self._held)

    def _pass_on(self, sentence: str) -> bool:
        claim = (
            None if sentence.rstrip().endswith("?") else _CLAIM.search(sentence.replace("’", "'"))
        )
        # The instructions may state it as a fact, as on a call that confirms an appointment.
        if claim and f"is {claim[0].split()[-1].lower()}" not in self._instructions:
            self._held = ""
            self._emit(self._instead)
            return True
        self._emit(sentence)
        return False


def _has_open_request(prompt: Prompt) -> bool:
    """Once a tool has worked, the model may speak of it, until something else is asked for."""
    if base_language(prompt.language) != "en":
        return False
    worked = [m for m in prompt.messages if not (m.answers and m.content.startswith("Error:"))]
    ran = " ".join(m.answers.name for m in worked if m.answers).lower()
    request = _REQUEST
    for message in reversed(worked[-_RECENT:]):
        if message.answers:
            if not _LOOKUP.match(message.answers.name):
                break
            request = _ACT  # A look-up answers a question, but books and sends nothing.
        asked = request.findall(message.content.lower()) if message.role == "user" else []
        if asked and not any(word in ran for word in asked):
            return True
    return False
