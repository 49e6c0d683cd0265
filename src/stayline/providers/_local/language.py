"""Language tags, as the local models understand them."""

import re


def base_language(tag: str) -> str:
    """The "en" of "en-US"."""
    return re.split("[-_]", tag)[0].lower()
