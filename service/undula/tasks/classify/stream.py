"""One sensor's session and its messages, in process or behind a socket."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from undula.core import tokens
from undula.core.errors import Invalid, TooLarge, UndulaError
from undula.core.results import Saved
from undula.core.work import Work
from undula.tasks.classify.arrays import LARGEST, as_waveform, check_numbers
from undula.tasks.classify.blocks import Framing, SignalOptions, Verdicts
from undula.tasks.classify.results import Ready, Resumed, Segment, Windows
from undula.tasks.classify.timeline import Lasting, cut

if TYPE_CHECKING:
    from undula.tasks.classify.model import Classifier

TOKEN_FORM = "c1"
MOST_OVERSAMPLED = 64  # times the model's rate: a session holds a window of the caller's samples


class _Header(BaseModel):
    """A token is this as a line of JSON, and then the samples that no window has finished with."""

    framing: Framing
    lasting: Lasting
    dtype: Literal["<f4", "<f8"]


class Stream:
    """The session changes only once a message has succeeded. For one thread at a time."""

    def __init__(self, classifier: "Classifier", asked: SignalOptions) -> None:
        details = classifier.details
        if not details.window:
            raise Invalid(
                f"{classifier.name!r} takes whole waveforms; a live session needs a model trained on windows",
                "not_windowed",
            )
        self._classifier, self._asked = classifier, asked
        self._framing = classifier.door.framing(asked.sample_rate, "the stream")
        if self._framing.window > MOST_OVERSAMPLED * details.window:
            raise TooLarge(
                f"the stream is sampled over {MOST_OVERSAMPLED} times as fast as the model", "sample_rate"
            )
        self._lasting = Lasting()
        self._pending: NDArray[Any] = np.empty((details.preparation.channels, 0), np.float32)
        self.model, self.version, self.labels = classifier.name, classifier.version, details.labels
        self.channels, (self.window, self.hop) = details.preparation.channels, self._framing

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """There is no connection to close. The client's stream has one."""

    def observe(self, values: ArrayLike) -> Windows:
        """The next samples, any number of them: [samples], or [channels, samples]."""
        names = self._classifier.channel_names
        return self._classifier.finish(self.observing(as_waveform(values, "values", names)))

    def checkpoint(self) -> str:
        """A token that `resume` takes, in this process or on a server."""
        return self.saved().token

    def resume(self, token: str) -> int:
        """Returns how many samples the session has then had."""
        return self.resumed(token).step

    @property
    def _step(self) -> int:
        return int(self._lasting.seen * self.hop + self._pending.shape[1])

    def ready(self) -> Ready:
        details = self._classifier.details
        return Ready(
            **self._classifier.identity,
            labels=self.labels,
            channels=self.channels,
            channel_names=list(details.channel_names),
            sample_rate=self._asked.sample_rate or details.preparation.sample_rate,
            window=self.window,
            hop=self.hop,
            novelty_limit=self._asked.novelty_limit,
        )

    def observing(self, values: NDArray[Any]) -> Work[Windows]:
        classifier, limit = self._classifier, self._asked.novelty_limit
        values = values if values.size else self._pending[:, :0]
        classifier.door.check_channels(values, "values")
        check_numbers(values[None], "values")
        windows, pending = cut(self._pending, values, self._framing)
        old = self._lasting
        lasting = replace(old, held=old.held and replace(old.held), rivals=list(old.rivals))
        found, labels = list[Segment](), {old.label}

        def take(verdicts: Verdicts | UndulaError) -> None:
            assert isinstance(verdicts, Verdicts)
            for label, novelty in zip(verdicts.labels, verdicts.novelty, strict=True):
                start = lasting.seen * self.hop
                found.append(Segment(start=start, end=start + self.window, label=label, novelty=novelty))
                lasting.see(label, novelty, limit, self._framing)
                labels.add(lasting.label)

        yield from classifier.each(classifier.in_blocks(windows, limit), take)
        self._lasting, self._pending = lasting, pending
        return Windows(windows=found, label=lasting.label, changed=len(labels) > 1, step=self._step)

    def saved(self) -> Saved:
        dtype: Any = "<f4" if np.array_equal(self._pending.astype("<f4"), self._pending) else "<f8"
        header = _Header(framing=self._framing, lasting=self._lasting, dtype=dtype).model_dump_json().encode()
        session = header + b"\n" + self._pending.astype(dtype).tobytes()
        return Saved(step=self._step, token=tokens.seal(TOKEN_FORM, self.version, session))

    def resumed(self, token: str) -> Resumed:
        line, _, samples = tokens.unseal(TOKEN_FORM, self.version, token).partition(b"\n")
        try:
            header = _Header.model_validate_json(line)
            pending = np.frombuffer(samples, header.dtype).reshape(self.channels, -1)
        except ValueError:
            raise tokens.damaged("it holds no session of a classifier's") from None
        if header.framing != self._framing:
            raise Invalid(
                "the token is from a session at another sample rate; open one at that rate", "bad_token"
            )
        if not (
            self._sound(header.lasting) and pending.shape[1] < self.window and (abs(pending) <= LARGEST).all()
        ):
            raise tokens.damaged("it holds values that no session can")
        self._lasting, self._pending = header.lasting, pending
        return Resumed(step=self._step, label=self._lasting.label)

    def _sound(self, lasting: Lasting) -> bool:
        tallies = [*lasting.rivals, *filter(None, [lasting.held])]
        labels = {tally.label for tally in tallies if tally.windows}
        return len(labels) == len(tallies) and labels <= {None, *self.labels}
