"""The conversation's rules, as small state machines. No I/O, clock, randomness or asyncio.

`Conversation.handle(input, now_ms)` returns records to store and effects to carry out. `apply`
folds a record into the durable state. The rest of these names only read that state.

The engine imports from here, and from no module inside.
"""

from stayline.core import effects, inputs
from stayline.core.conversation import Conversation
from stayline.core.journal import records
from stayline.core.journal.fold import apply
from stayline.core.journal.history import Call, Entry, Task
from stayline.core.journal.masking import MASK, masked_json, sensitive_fields, sensitive_values
from stayline.core.journal.state import State
from stayline.core.prompting import GO_ON, next_prompt, nudge_for
from stayline.core.session.lifecycle import LIMITS_MS
from stayline.core.session.model_connection import spanning_calls, usable_handle
from stayline.core.step import Step
from stayline.core.tools.approvals import waiting_calls
from stayline.core.tools.calls import call_signature, running_calls, running_turn_calls
from stayline.core.turns.playback import SLOW_MS_PER_CHARACTER

__all__ = [
    "GO_ON",
    "LIMITS_MS",
    "MASK",
    "SLOW_MS_PER_CHARACTER",
    "Call",
    "Conversation",
    "Entry",
    "State",
    "Step",
    "Task",
    "apply",
    "call_signature",
    "effects",
    "inputs",
    "masked_json",
    "next_prompt",
    "nudge_for",
    "records",
    "running_calls",
    "running_turn_calls",
    "sensitive_fields",
    "sensitive_values",
    "spanning_calls",
    "usable_handle",
    "waiting_calls",
]
