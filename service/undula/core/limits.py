"""How much one request may ask of a model."""

from pydantic import Field, PositiveInt

from undula.core.options import Options

MIB = 2**20
ESCAPE = 6  # the most bytes of JSON that one byte of text takes


class Limits(Options):
    max_body_bytes: PositiveInt = Field(
        default=64 * MIB, description="a request body or file, also once unzipped"
    )
    max_items: PositiveInt = Field(default=10_000, description="waveforms or texts in a request")
    min_samples: int = Field(default=8, ge=2, description="the shortest waveform")
    max_samples: PositiveInt = Field(default=2_000_000, description="the longest waveform")
    max_text_bytes: PositiveInt = Field(default=2 * MIB, description="all the text in a request")
    max_horizon: PositiveInt = Field(
        default=10_000, description="a forecast's horizon, or the steps in one advance"
    )
    max_observations: PositiveInt = Field(default=10_000, description="observations in one POST /forecast")
