"""T5 from scratch, for English-Portuguese translation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from t5lite.analysis.probe import Probe
    from t5lite.errors import UserError
    from t5lite.model.t5 import T5
    from t5lite.tokenizer.tokenizer import Tokenizer
    from t5lite.translation.translator import Translator

__all__ = ["T5", "Probe", "Tokenizer", "Translator", "UserError"]

_MODULE_BY_NAME = {
    "T5": "model.t5",
    "Probe": "analysis.probe",
    "Tokenizer": "tokenizer.tokenizer",
    "Translator": "translation.translator",
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    # Imported on first access, so that `--help` and `prepare` do not import torch.
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 't5lite' has no attribute {name!r}")
    return getattr(import_module(f"t5lite.{_MODULE_BY_NAME[name]}"), name)
