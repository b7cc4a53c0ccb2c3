"""Signals' timelines as a figure."""

from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.patches import Patch

from undula.core.errors import Invalid
from undula.plots import figure
from undula.tasks.classify.results import Segment, SignalClassification

MOST_ROWS = 100
NO_LABEL = {"facecolor": "white", "edgecolor": "black", "hatch": "////", "linewidth": 0}


def draw_timelines(
    results: list[SignalClassification], names: list[str], labels: list[str], path: Path
) -> None:
    """A row for each signal. One that was classified whole is a single segment."""
    if len(results) > MOST_ROWS:
        raise Invalid(f"there are {len(results):,} signals to draw; the limit is {MOST_ROWS}")
    timed = all(result.sample_rate for result in results)
    colours = colormaps["tab10" if len(labels) <= 10 else "tab20"]
    styles = {label: {"facecolor": colours(at % colours.N)} for at, label in enumerate(labels)}
    shown: dict[str | None, dict[str, Any]] = {}
    with figure(path, 10, 1.6 + 0.35 * len(results)) as canvas:
        axes = canvas.subplots()
        for row, result in enumerate(results):
            rate = (timed and result.sample_rate) or 1
            whole = Segment(start=0, end=result.samples, label=result.label, novelty=result.novelty)
            segments = result.segments or [whole]
            for label in dict.fromkeys(segment.label for segment in segments):
                spans = [(s.start / rate, (s.end - s.start) / rate) for s in segments if s.label == label]
                style = shown.setdefault(label, dict(NO_LABEL if label is None else styles[label]))
                axes.broken_barh(spans, (row - 0.4, 0.8), **style)
        axes.set_yticks(range(len(names)), [name[-48:] for name in names])
        axes.set(xlabel="Seconds" if timed else "Samples", xmargin=0, ylim=(len(names) - 0.5, -0.5))
        texts = ["(no label)" if label is None else label[:40] for label in shown]
        patches = [Patch(**style) for style in shown.values()]
        canvas.legend(patches, texts, loc="outside upper center", ncols=min(len(texts), 6), frameon=False)
