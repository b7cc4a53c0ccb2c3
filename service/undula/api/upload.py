"""The routes that take a user's file."""

from dataclasses import replace
from typing import Any

import numpy as np

from undula import readers
from undula.api import forms, openapi
from undula.api.endpoint import Call, Route
from undula.core.errors import TooLarge
from undula.readers.sources import Uploaded
from undula.tasks.classify.model import Classifier
from undula.tasks.forecast.files import read_for
from undula.tasks.forecast.model import Forecaster

MOST_PREVIEWED = 2_000_000  # points, over all of a file's signals


class Readings(openapi.Identified):
    observations: list[list[float]]


async def classify_file(call: Call) -> Any:
    """Label each signal in a file

    Delimited text (also gzipped), .npy, WAV, or UCR .tsv or .ts. The options may be form fields or query
    parameters, and are needed only where an error asks for one. `preview=N` adds an outline of each signal, in at
    most N points a channel, for a plot.
    """

    def read(upload: forms.Upload) -> tuple[Classifier, list["readers.Signal"], list[Any] | None]:
        model = call.model(Classifier, upload.options.pop("model", None))
        rate, points = upload.take_number("sample_rate", float), upload.take_number("preview", int, 10_000)
        options, channels, limits = (
            readers.from_query(upload.options),
            model.preparation.channels,
            model.settings,
        )
        signals = readers.read_signals(
            upload.data, upload.name, options, channels=channels, limit=limits.max_body_bytes
        )
        if len(signals) > limits.max_items:
            raise TooLarge(
                f"{upload.name} has {len(signals):,} signals; the limit is {limits.max_items:,}", "too_many"
            )
        share = MOST_PREVIEWED // (len(signals) * channels)
        previews = [_outline(signal.values, min(points, share)) for signal in signals] if points else None
        return model, [replace(signal, sample_rate=rate) for signal in signals] if rate else signals, previews

    model, signals, previews = await forms.read(call, read)
    results = await model.classify_signals(signals)
    for result, preview in zip(results, previews or (), strict=False):
        result["preview"] = preview
    return model.identity | {"results": results}


async def forecast_readings(call: Call) -> Any:
    """Read a recording as a forecaster's observations

    Columns are matched to the model's variables by name, and the time step must be the model's once `every` has
    thinned it. The answer holds the newest rows since the last gap, ready for `/forecast`.
    """

    def read(upload: forms.Upload) -> Any:
        model = call.model(Forecaster, upload.options.pop("model", None))
        every, limits = upload.take_number("every", int, 10**9), model.settings
        file = Uploaded(upload.name, upload.data, limits.max_body_bytes)
        rows = read_for(model, [file], readers.from_query(upload.options), every).segments[-1]
        return model.identity | {"observations": rows[-limits.max_observations :].tolist()}

    return await forms.read(call, read)


def _outline(values: Any, points: int) -> Any:
    """The lowest and highest of each stretch, in turn, so that no peak is lost."""
    if values.shape[1] > points:
        starts = np.linspace(0, values.shape[1], max(points // 2, 1), endpoint=False).astype(int)
        extremes = [extreme.reduceat(values, starts, axis=1) for extreme in (np.minimum, np.maximum)]
        values = np.stack(extremes, axis=-1).reshape(len(values), -1)
    return values.tolist()


ROUTES = [
    Route(
        "POST",
        "/classify/file",
        classify_file,
        docs=lambda _: forms.operation(openapi.Results, "sample_rate", "preview"),
    ),
    Route("POST", "/forecast/readings", forecast_readings, docs=lambda _: forms.operation(Readings, "every")),
]
