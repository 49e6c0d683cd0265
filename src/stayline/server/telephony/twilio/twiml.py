"""TwiML, built as a tree, so that text stays text."""

import re
from xml.etree.ElementTree import Element, tostring

_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_VOICES = {"en": "en-US", "es": "es-ES", "fr": "fr-FR", "de": "de-DE", "it": "it-IT", "pt": "pt-BR"}


def verb(tag: str, /, *inside: Element | str, **attributes: object) -> Element:
    """An attribute that is None is left out."""
    given = {name: _clean(value) for name, value in attributes.items() if value is not None}
    element = Element(tag, given)
    element.text = _clean("".join(each for each in inside if isinstance(each, str)))
    element.extend(each for each in inside if isinstance(each, Element))
    return element


def say(text: str, language: str) -> Element:
    return verb("Say", text, language=_VOICES.get(language[:2].lower()))


def document(*verbs: Element) -> bytes:
    written: bytes = tostring(verb("Response", *verbs), "UTF-8", xml_declaration=True)
    return written


def _clean(value: object) -> str:
    return _NOT_XML.sub(" ", str(value))
