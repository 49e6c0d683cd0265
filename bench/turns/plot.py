"""Cut-offs against mean wait on real turns: the engine as points, and a timer as a curve."""

from collections.abc import Sequence
from pathlib import Path

from bench.turns import endings
from bench.turns.real import Case, timer_curve

_TITLES = {"recorded": "As recorded", "lengthened": "With the pauses lengthened"}
_COLOURS = {"clean": "#0b6bcb", "phone": "#d9730d"}


def plot(every: Sequence[Case], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    groups: dict[tuple[str, str, bool], list[Case]] = {}
    for case in every:
        groups.setdefault((case.variant, case.ours.scene.line.name, case.asked), []).append(case)
    variants = list(dict.fromkeys(case.variant for case in every))
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = dict(zip(variants, figure.subplots(1, len(variants), squeeze=False)[0], strict=True))
    for (variant, line, asked), group in groups.items():
        axes, colour, ours = panels[variant], _COLOURS[line], [case.ours for case in group]
        pauses = sum(len(ending.scene.sound.pauses) for ending in ours) or 1
        if asked == every[0].asked:
            waits_ms, cut_offs = timer_curve(group)
            rates = [100 * count / pauses for count in cut_offs]
            axes.plot(waits_ms, rates, color=colour, linewidth=1, label=f"Timer, {line}")
        axes.plot(
            endings.mean_wait(ours),
            100 * endings.cut_offs(ours) / pauses,
            "o",
            color=colour,
            markerfacecolor=colour if asked else "none",
            label=f"Stayline, {line}, {'after the question' if asked else 'no question'}",
        )
    for variant, axes in panels.items():
        axes.set(title=_TITLES[variant], xlabel="Mean wait (ms)", ylabel="Cut-offs in 100 pauses")
        axes.set(xlim=(300, 1_400), ylim=(0, 100))
        axes.spines[["top", "right"]].set_visible(False)
    panels[variants[0]].legend(frameon=False, fontsize="small")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "stayline"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
