"""The server's rules that import-linter cannot see."""

import re
from pathlib import Path

import stayline

SOURCE = Path(stayline.__file__).parent


def files_with(pattern, *folders):
    paths = (path for folder in folders for path in (SOURCE / folder).rglob("*.py"))
    found = (path for path in paths if re.search(pattern, path.read_text()))
    return {path.relative_to(SOURCE).as_posix() for path in found}


def test_a_carrier_is_named_only_in_its_folder_the_table_and_the_config():
    own = ("server/telephony/twilio/", "testing/")
    elsewhere = {path for path in files_with("(?i)twilio", "") if not path.startswith(own)}
    assert elsewhere == {"server/apis.py", "config/settings.py"}


def test_dialects_and_carriers_reach_none_of_the_engines_parts():
    parts = r"engine\.(_|clock\b|outbound\b|catalog\b)"
    assert not files_with(parts, "server/dialects", "server/telephony", "server/transports")
