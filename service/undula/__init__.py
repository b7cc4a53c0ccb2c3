"""Undula: small signal models, served fast."""

from importlib import import_module
from typing import TYPE_CHECKING

from undula.core.errors import UndulaError

__all__ = ["Client", "UndulaError", "load"]

TRAINING_PACKAGES = {
    "torch",
    "onnxscript",
    "pytorch_optimizer",
    "scipy",
    "tqdm",
    "matplotlib",
    "filelock",
}
# Each loads on first use, so that the command starts without them, and only training needs torch.
_HOMES = {
    "Client": "undula.client",
    "import_model": "undula_training.language.hub",
    "load": "undula.tasks",
    "train_classifier": "undula_training.classifier.api",
    "train_forecaster": "undula_training.forecaster.api",
    "train_language": "undula_training.language.api",
}


def missing_extra(error: ModuleNotFoundError) -> Exception:
    """The error to raise in its place."""
    if (error.name or "").partition(".")[0] not in TRAINING_PACKAGES:
        return error
    advice = "install Undula with its `train` extra: pip install '.[train]'"
    return UndulaError(f"this needs {error.name}; {advice}", "not_installed")


if TYPE_CHECKING:
    from undula.client import Client
    from undula.tasks import load
    from undula_training.classifier.api import train_classifier as train_classifier
    from undula_training.forecaster.api import train_forecaster as train_forecaster
    from undula_training.language.api import train_language as train_language
    from undula_training.language.hub import import_model as import_model
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return getattr(import_module(_HOMES[name]), name)
        except ModuleNotFoundError as error:
            raise missing_extra(error) from None
