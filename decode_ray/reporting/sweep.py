"""The report of a sweep."""

from collections.abc import Mapping, Sequence
from typing import Any

from decode_ray.reporting.page import STYLES, Section, canvas

_OBJECTIVE = "Mean validation TPR, 0.3–10 % FPR"


def sweep_sections(trials: Sequence[Mapping[str, Any]], best: int, importances: Mapping[str, float]) -> list[Section]:
    table = [
        {"Trial": f"{trial['number']}{' (best)' if trial['number'] == best else ''}", "State": trial["state"]}
        | {name: f"{value:.3g}" if isinstance(value, float) else value for name, value in trial["params"].items()}
        | {"Epochs": trial["epochs"], "Objective": "" if trial["objective"] is None else f"{trial['objective']:.4f}"}
        for trial in trials
    ]
    cost, (panel,) = canvas(height=4.2)
    for state, style in zip(("finished", "stopped"), STYLES, strict=False):
        shown = [trial for trial in trials if trial["state"] == state]
        points = [(trial["multiplications"] / 1e6, trial["objective"]) for trial in shown]
        if points:
            panel.plot(
                *zip(*points, strict=True), label=state.capitalize(), **style | {"linestyle": "", "markersize": 6}
            )
        for trial, point in zip(shown, points, strict=True):
            panel.annotate(trial["number"], point, xytext=(4, 4), textcoords="offset points", fontsize=8)
    panel.set(xscale="log", xlabel="Million multiplications to score a sample", ylabel=_OBJECTIVE)
    panel.legend()

    importance = Section("Parameter importances", "They need two finished trials that differ.")
    if importances:
        figure, (panel,) = canvas(height=2.6)
        panel.barh(list(importances)[::-1], list(importances.values())[::-1], color=STYLES[0]["color"])
        panel.set(xlabel="Share of the objective's variation")
        importance = Section(importance.heading, "With few trials these are rough.", figures=[figure])
    trials_section = Section("Trials", f"The objective is the {_OBJECTIVE[0].lower()}{_OBJECTIVE[1:]}.", table)
    return [trials_section, importance, Section("Detection rate against cost", figures=[cost])]
