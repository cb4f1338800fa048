"""Computes the data that the scripts in page/ display for one sentence."""

import base64
from typing import Any

import torch
from torch import Tensor

from t5lite.analysis.activations import STACKS
from t5lite.analysis.probe import Probe, Trace
from t5lite.errors import UserError
from t5lite.model.config import END, START
from t5lite.tokenizer.tokenizer import Tokenizer

MAX_PIECES = 160  # per side; the page holds every attention map, so its size is quadratic
TOP_PIECE_COUNT = 5
NEIGHBOR_COUNT = 8
ATTENTION_PATTERNS = {
    "cross": "decoder.*.cross_attention.weights",
    "encoder": "encoder.*.self_attention.weights",
    "decoder": "decoder.*.self_attention.weights",
}


@torch.no_grad()
def collect_page_data(
    probe: Probe, model_name: str, source: str, target: str | None = None
) -> dict[str, Any]:
    """A JSON-serializable dictionary. Without `target`, the greedy translation is used."""
    tokenizer, trace = probe.tokenizer, probe.trace(source, target)
    if not trace.log_probs.isfinite().all():
        raise UserError(f"{model_name} outputs non-finite probabilities: its weights are corrupt")
    prefix_length = len(tokenizer.encode(probe.prefix)) - 1
    target_text = trace.translation if target is None else target
    return {
        "model": {"name": model_name, **vars(probe.model.config)},
        "prefix": probe.prefix,
        "isForced": target is not None,
        "isTruncated": trace.target_ids[-1] != END,
        "source": {"text": source, "pieces": trace.source_pieces, "prefixLength": prefix_length},
        "target": {"text": target_text, "pieces": trace.target_pieces},
        "startPiece": tokenizer.piece(START),
        "tokenizations": {
            "source": _get_tokenizations(tokenizer, source, tokenizer.encode(source)),
            "target": _get_tokenizations(tokenizer, target_text, trace.target_ids),
        },
        "lens": [
            _compute_predictions(probe, trace, name)
            for name in _get_residual_names(probe, "decoder")
        ],
        "attention": {
            kind: _quantize_weights(torch.stack([trace[name] for name in probe.names(pattern)]))
            for kind, pattern in ATTENTION_PATTERNS.items()
        },
        "alignmentHead": _find_alignment_head(probe, trace, prefix_length),
        "positionBias": {stack: _get_position_bias(probe, stack) for stack in STACKS},
        "residual": {
            stack: [_compute_magnitudes(trace[name]) for name in _get_residual_names(probe, stack)]
            for stack in STACKS
        },
        "neighbors": _find_nearest_neighbors(probe),
    }


def _get_residual_names(probe: Probe, stack: str) -> list[str]:
    """The activation names of the residual stream, from the embedding to the last layer."""
    return [f"{stack}.embedding", *probe.names(f"{stack}.*.residual")]


def _get_tokenizations(tokenizer: Tokenizer, text: str, ids: list[int]) -> list[dict[str, Any]]:
    """The pieces and round trip of `text`, in the model's vocabulary and in the original one."""
    vocabularies = [("this model", tokenizer, ids)]
    if tokenizer.added_ids:
        original = tokenizer.build_base_tokenizer()
        vocabularies.append(("original", original, original.encode(text)))
    return [
        {
            "vocabulary": label,
            "pieces": [vocabulary.piece(id) for id in token_ids if id != END],
            "ungrouped": vocabulary.decode(token_ids, regroup=False),
            "decoded": vocabulary.decode(token_ids),
        }
        for label, vocabulary, token_ids in vocabularies
    ]


def _compute_predictions(probe: Probe, trace: Trace, name: str) -> list[dict[str, Any]]:
    """The logit lens at each position: the target's probability and rank, and the top pieces."""
    return [
        {
            "probability": float(row[id]),
            "rank": int((row > row[id]).sum()) + 1,
            "topPieces": list(probe.likeliest(row, TOP_PIECE_COUNT).items()),
        }
        for row, id in zip(probe.lens(trace[name]), trace.target_ids, strict=True)
    ]


def _quantize_weights(weights: Tensor) -> dict[str, Any]:
    """[layers, H, L, S] as uint8. The square root preserves resolution for small weights."""
    levels = (weights.sqrt() * 255).round().to(torch.uint8)
    return {"shape": weights.shape, "bytes": base64.b64encode(levels.numpy().tobytes()).decode()}


def _find_alignment_head(probe: Probe, trace: Trace, prefix_length: int) -> list[int]:
    """The [layer, head] whose cross-attention agrees most with the mean of the upper layers.

    Lower layers also have low-entropy heads, but many of those attend to the previous word.
    """
    names = probe.names(ATTENTION_PATTERNS["cross"])
    # [layers, H, L, S], without the prefix and the end token
    weights = torch.stack([trace[name][..., prefix_length:-1] for name in names])
    agreement = (weights * weights[len(names) // 2 :].mean((0, 1))).sum((2, 3))  # [layers, H]
    return list(divmod(int(agreement.argmax()), agreement.shape[1]))


def _get_position_bias(probe: Probe, stack: str) -> dict[str, Any]:
    """Each head's bias, with one column per range of offsets that have equal biases."""
    position = getattr(probe.model, stack).position
    offsets = torch.arange(-MAX_PIECES, 1 if stack == "decoder" else MAX_PIECES + 1)
    bias, widths = position(offsets).unique_consecutive(dim=1, return_counts=True)
    ranges = [[int(group[0]), int(group[-1])] for group in offsets.split(widths.tolist())]
    return {"offsets": ranges, "heads": bias.tolist()}


def _compute_magnitudes(residual: Tensor) -> dict[str, float]:
    return {"max": float(residual.abs().max()), "rms": float(residual.square().mean().sqrt())}


def _find_nearest_neighbors(probe: Probe) -> list[tuple[str, list[tuple[str, float]]]]:
    """Each added piece, with the pieces whose embeddings have the highest cosine similarity."""
    tokenizer = probe.tokenizer
    embeddings = torch.nn.functional.normalize(probe.model.embedding.weight)  # [V, D]
    suppressed_ids = tokenizer.get_suppressed_ids(len(embeddings))
    results = []
    for ids in torch.tensor(tokenizer.added_ids, dtype=torch.long).split(512):
        cosines = (embeddings[ids] @ embeddings.T).scatter_(1, ids[:, None], -1.0)  # not itself
        cosines[:, suppressed_ids] = -1.0
        rows = zip(*(x.tolist() for x in (ids, *cosines.topk(NEIGHBOR_COUNT))), strict=True)
        for id, similarities, neighbor_ids in rows:
            neighbors = [
                (tokenizer.piece(neighbor_id), round(similarity, 2))
                for neighbor_id, similarity in zip(neighbor_ids, similarities, strict=True)
            ]
            results.append((tokenizer.piece(id), neighbors))
    return results
