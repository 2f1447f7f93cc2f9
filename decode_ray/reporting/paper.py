"""The sections of the report that sets our figures beside the paper's."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from decode_ray.evaluation.efficiency import Scored
from decode_ray.evaluation.rates import tpr_at
from decode_ray.reporting.page import Section, canvas
from decode_ray.reporting.performance import draw_efficiency, draw_rates, draw_roc, efficiency_sections, rates_row

type Results = Mapping[str, Scored]  # by test set

WIDE, FIXED_MASS = "SNR 20–120", "a million solar masses, SNR "
_CLAIMS = {"SNR 50–120": "96.3 %", "SNR 100–240": "97.5 %"}


def model_name(length: int, rows: int) -> str:
    return f"N = {length}, {rows} training rows"


def comparison(by_length: Mapping[int, Results], ranges: Sequence[str]) -> Section:
    table = [
        {"Sources": name, "N": length, "The paper, at 1 % FPR": _CLAIMS.get(name, "not stated")}
        | rates_row(results[name], (0.01, 0.1))
        for name in ranges
        for length, results in by_length.items()
    ]
    text = "Brackets hold 95 % intervals. The paper does not say which N its two figures are for."
    return Section("Against the paper", text, table)


def roc_figure(by_length: Mapping[int, Results], ranges: Sequence[str]) -> Figure:
    figure, panels = canvas(len(ranges), sharey=True)
    for panel, name in zip(panels, ranges, strict=True):
        draw_roc(panel, {f"N = {length}": results[name] for length, results in by_length.items()})
        if name in _CLAIMS:
            panel.plot(0.01, float(_CLAIMS[name][:-2]) / 100, "k*", markersize=9, label="The paper")
        panel.set(title=name, ylim=(0.8, 1.005))
        panel.legend(loc="lower left", bbox_to_anchor=(0.3, 0), fontsize=9)
        panel.label_outer()
    return figure


def efficiency(results: Results, model: str) -> list[Section]:
    figure, panels = canvas(2, sharey=True)
    fixed = {name.removeprefix(FIXED_MASS): scored for name, scored in results.items() if name.startswith(FIXED_MASS)}
    for panel, fpr in zip(panels, (0.1, 0.01), strict=True):
        draw_efficiency(panel, "spin", {f"SNR {snr}": (scored, fpr) for snr, scored in fixed.items()})
        panel.set_title(f"{100 * fpr:g} % FPR")
    return [
        Section("Fig. 4: what is found", f"By the network with {model}, among sources of {WIDE}."),
        *efficiency_sections(results[WIDE]),
        Section("TPR against spin, at a million solar masses", figures=[figure]),
    ]


def generalisation(results: Results, names: Sequence[str]) -> Section:
    text = f"The network was trained on AAK and LISA's TDI 1.5, as in the first row. Every row is at {names[0]}."
    return Section(
        "Other waveforms and instruments",
        text,
        [{"Sources": name} | rates_row(results[name], (0.01,)) for name in names],
    )


def scale(by_size: Mapping[int, Results], name: str) -> Section:
    figure, (panel,) = canvas()
    for index, fpr in enumerate((0.1, 0.01)):
        rates = [(size, tpr_at(results[name].signals, results[name].noise, fpr)) for size, results in by_size.items()]
        draw_rates(panel, [(size, rate) for size, rate in rates if rate], f"{100 * fpr:g} % FPR", index)
    panel.set(xscale="log", xlabel="Training rows")
    table = [{"Training rows": size} | rates_row(results[name], (0.01, 0.001)) for size, results in by_size.items()]
    return Section(
        "Does more training data help?",
        f"At {name}, each trained for at most twice the steps of the paper's run.",
        table,
        [figure],
    )
