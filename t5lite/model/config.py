"""T5's hyperparameters, and their representation in config.json and generation_config.json."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

from t5lite.errors import UserError

START = 0  # the decoder's first input id, which is also the padding id
END = 1  # the end-of-sequence id
MAX_GENERATION_TOKENS = 512  # for transformers' generate(), whose own default is 20

_HF_TOKEN_IDS = {"decoder_start_token_id": START, "pad_token_id": START, "eos_token_id": END}


@dataclass(frozen=True)
class T5Config:
    """Fields are named as in config.json. The defaults are t5-small's."""

    vocab_size: int = 32128
    d_model: int = 512
    d_kv: int = 64  # per attention head
    d_ff: int = 2048
    num_heads: int = 8
    num_layers: int = 6
    num_decoder_layers: int = 6
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128
    layer_norm_epsilon: float = 1e-6
    dropout_rate: float = 0.1
    feed_forward_proj: str = "relu"  # "gated-gelu" in T5 1.1 and Flan-T5
    tie_word_embeddings: bool = True  # the output head is the embedding matrix
    scale_decoder_outputs: bool = True  # multiply by d_model ** -0.5 before the head

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise UserError(f"{path} is corrupt: {error}") from error
        if (model_type := stored.get("model_type", "t5")) != "t5":
            raise UserError(f"{path}: model_type must be t5, not {model_type}")
        if (variant := stored.get("feed_forward_proj", "relu")) not in ("relu", "gated-gelu"):
            raise UserError(f"{path}: feed_forward_proj must be relu or gated-gelu, not {variant}")
        values = {
            field.name: stored[field.name]
            for field in fields(cls)
            if stored.get(field.name) is not None
        }
        # Configs from 2020 have neither key.
        values.setdefault("num_decoder_layers", values.get("num_layers", cls.num_layers))
        values.setdefault("scale_decoder_outputs", values.get("tie_word_embeddings", True))
        return cls(**values)

    def write(self, path: Path) -> None:
        hf_fields = {
            "model_type": "t5",
            "architectures": ["T5ForConditionalGeneration"],
            "is_encoder_decoder": True,
            **_HF_TOKEN_IDS,
        }
        path.write_text(json.dumps(hf_fields | asdict(self), indent=1), encoding="utf-8")


def write_generation_config(path: Path) -> None:
    """Writes the defaults for transformers' `generate()`."""
    # Not max_new_tokens, which would take precedence over a caller's max_length.
    defaults = _HF_TOKEN_IDS | {"max_length": MAX_GENERATION_TOKENS}
    path.write_text(json.dumps(defaults, indent=1), encoding="utf-8")
