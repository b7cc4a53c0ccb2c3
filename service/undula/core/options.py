"""Options that a caller gives, checked once for Python, the command line and URLs."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from undula.core.errors import Invalid, explain, option


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Whatever is None takes its default."""
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            unknown = given.keys() - cls.model_fields
            known = f"; the options are {', '.join(map(option, cls.model_fields))}" if unknown else ""
            raise Invalid(explain(error, options=True) + known) from None


def as_text(options: Mapping[str, object]) -> dict[str, str]:
    """As a URL or a form has them: lists with commas between, and nothing for None."""
    return {
        name: ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        for name, value in options.items()
        if value is not None
    }
