"""The core's rules about itself.

To draw the docs' state diagrams again: python -m tests.core.test_structure
"""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

from stayline import core
from stayline.core.session import lifecycle, model_connection
from stayline.core.tools import calls
from stayline.core.turns import reply, user_turn

PAGE = Path(__file__).parents[2] / "docs/state-machines.md"
MACHINES = {
    lifecycle: ["idle"],
    user_turn: ["silent"],
    reply: ["draft", "orphaned"],
    calls: ["running"],
    model_connection: ["closed"],
}


def diagram(machine):
    arrows = defaultdict(list)
    for (phase, trigger), after in machine.TRANSITIONS.items():
        arrows[phase, after].append(trigger)
    lines = [f"[*] --> {phase}" for phase in MACHINES[machine]]
    lines += [f"{phase} --> {after}: {', '.join(by)}" for (phase, after), by in arrows.items()]
    return "".join(f"    {line}\n" for line in lines)


def drawn(page):
    for machine in MACHINES:
        heading = f"stateDiagram-v2\n    %% Drawn from {machine.__name__}\n"
        page, found = re.subn(f"{heading}[^`]*", heading + diagram(machine), page)
        assert found == 1, f"{PAGE.name} has no diagram of {machine.__name__}"
    return page


def test_the_docs_diagrams_are_the_tables():
    assert PAGE.read_text() == drawn(PAGE.read_text()), __doc__


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.__name__)
def test_every_phase_can_be_reached(machine):
    reached = set(MACHINES[machine])
    for _ in machine.TRANSITIONS:
        reached |= {to for (phase, _), to in machine.TRANSITIONS.items() if phase in reached}
    assert reached >= {phase for phase, _ in machine.TRANSITIONS}


def test_no_module_assigns_to_anothers_fields():
    """But the fold, whose one job is to write the durable state."""
    found = [
        f"{path.name}:{node.lineno}"
        for path in Path(core.__file__).parent.rglob("*.py")
        if path.name != "fold.py"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute | ast.Subscript)
        and not isinstance(node.ctx, ast.Load)
        and "." in ast.unparse(node).removeprefix("self.").partition("[")[0]
    ]
    assert not found


def test_the_engine_uses_the_core_by_its_one_face():
    sources = Path(core.__file__).parents[1].glob("engine/**/*.py")
    assert not [path.name for path in sources if "stayline.core." in path.read_text()]


if __name__ == "__main__":
    PAGE.write_text(drawn(PAGE.read_text()))
