"""Measures one sentence's translation, and writes the page that page/ draws it in."""

import base64
import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import torch
from torch import Tensor

from t5lite.analysis.probe import Probe, Trace
from t5lite.checkpoint.resolve import ResolvedCheckpoint
from t5lite.errors import UserError
from t5lite.model.config import END, START
from t5lite.model.t5 import T5
from t5lite.tokenizer.tokenizer import Tokenizer

MAX_PIECES = 160  # on each side: the page holds every attention map, and so grows with the square
CANDIDATES = 5
NEIGHBOURS = 8
SCRIPTS = ("shared.js", "prediction.js", "attention.js", "weights.js")
ATTENTIONS = {
    "cross": "decoder.*.cross_attention.weights",
    "encoder": "encoder.*.self_attention.weights",
    "decoder": "decoder.*.self_attention.weights",
}


def write_page(choice: ResolvedCheckpoint, source: str, target: str | None, out: Path) -> str:
    """Returns the translation that the page shows."""
    if not source.strip():
        raise UserError("the sentence is empty")
    tokenizer = Tokenizer.from_pretrained(choice.checkpoint)
    texts = {"the sentence with its prefix": choice.prefix + source, "the target": target or ""}
    for side, text in texts.items():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise UserError(f"{side} is not valid UTF-8") from error
        if (count := len(tokenizer.encode(text))) > MAX_PIECES:
            raise UserError(f"{side} has {count} pieces, and the page shows {MAX_PIECES} at most")
    probe = Probe(T5.from_pretrained(choice.checkpoint), tokenizer, choice.prefix, MAX_PIECES)
    data = measure(probe, str(choice.checkpoint), source, target)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(render(data), encoding="utf-8")
    return data["target"]["text"]


@torch.no_grad()
def measure(probe: Probe, name: str, source: str, target: str | None = None) -> dict[str, Any]:
    """Everything on the page, as plain data."""
    tokenizer, trace = probe.tokenizer, probe.trace(source, target)
    if not trace.log_probs.isfinite().all():
        raise UserError(f"{name} gives probabilities that are not numbers: its weights are damaged")
    first = len(tokenizer.encode(probe.prefix)) - 1  # the sentence's first piece
    target_text = trace.translation if target is None else target
    return {
        "model": {"name": name, **vars(probe.model.config)},
        "prefix": probe.prefix,
        "given": target is not None,
        "cut": trace.target_ids[-1] != END,
        "source": {"text": source, "pieces": trace.source_pieces, "first": first},
        "target": {"text": target_text, "pieces": trace.target_pieces},
        "start": tokenizer.piece(START),
        "spellings": {
            "source": spellings(tokenizer, source, tokenizer.encode(source)),
            "target": spellings(tokenizer, target_text, trace.target_ids),
        },
        "lens": [lens(probe, trace, depth) for depth in stream(probe, "decoder")],
        "attention": {
            kind: quantised(torch.stack([trace[layer] for layer in probe.names(pattern)]))
            for kind, pattern in ATTENTIONS.items()
        },
        "aligner": best_aligner(probe, trace, first),
        "position": {stack: position_bias(probe, stack) for stack in ("encoder", "decoder")},
        "residual": {
            stack: [sizes(trace[depth]) for depth in stream(probe, stack)]
            for stack in ("encoder", "decoder")
        },
        "added": neighbours(probe),
    }


def render(data: dict[str, Any]) -> str:
    """One HTML file that needs no other, and no network."""
    folder = files("t5lite.analysis") / "page"
    html, style, *scripts = (
        (folder / name).read_text(encoding="utf-8") for name in ("page.html", "page.css", *SCRIPTS)
    )
    # With no "<" in the data, no text can close its element. The scripts insert it as text only.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Template(html).substitute(style=style, data=text, script="\n".join(scripts))


def stream(probe: Probe, stack: str) -> list[str]:
    """The names of the residual stream, from the embedding to the last layer."""
    return [f"{stack}.embedding", *probe.names(f"{stack}.*.residual")]


def spellings(tokenizer: Tokenizer, text: str, ids: list[int]) -> list[dict[str, Any]]:
    """`text` in the model's vocabulary and in the original one, and what each makes of it."""
    vocabularies = [("this model", tokenizer, ids)]
    if tokenizer.added_ids:
        original = tokenizer.build_base_tokenizer()
        vocabularies.append(("original", original, original.encode(text)))
    return [
        {
            "vocabulary": label,
            "pieces": [vocabulary.piece(id) for id in spelling if id != END],
            "ungrouped": vocabulary.decode(spelling, regroup=False),
            "decoded": vocabulary.decode(spelling),
        }
        for label, vocabulary, spelling in vocabularies
    ]


def lens(probe: Probe, trace: Trace, name: str) -> list[dict[str, Any]]:
    """At each position, the target piece's probability and rank, and the likeliest pieces."""
    return [
        {
            "probability": float(row[id]),
            "rank": int((row > row[id]).sum()) + 1,
            "likeliest": list(probe.likeliest(row, CANDIDATES).items()),
        }
        for row, id in zip(probe.lens(trace[name]), trace.target_ids, strict=True)
    ]


def quantised(weights: Tensor) -> dict[str, Any]:
    """[layers, H, L, S], a byte each. The square root keeps detail among the small weights."""
    levels = (weights.sqrt() * 255).round().to(torch.uint8)
    return {"shape": weights.shape, "bytes": base64.b64encode(levels.numpy().tobytes()).decode()}


def best_aligner(probe: Probe, trace: Trace, first: int) -> list[int]:
    """The layer and head that look hardest where the upper layers' heads look on the whole.

    Lower layers have sharp heads too, but many of them point at the word already written.
    """
    maps = [trace[name][..., first:-1] for name in probe.names(ATTENTIONS["cross"])]
    weights = torch.stack(maps)  # [layers, H, L, S], without the prefix and the end token
    agreement = (weights * weights[len(maps) // 2 :].mean((0, 1))).sum((2, 3))  # [layers, H]
    return list(divmod(int(agreement.argmax()), agreement.shape[1]))


def position_bias(probe: Probe, stack: str) -> dict[str, Any]:
    """Each head's bias, in one column for each run of offsets that no head tells apart."""
    position = getattr(probe.model, stack).position
    offsets = torch.arange(-MAX_PIECES, 1 if stack == "decoder" else MAX_PIECES + 1)
    bias, widths = position(offsets).unique_consecutive(dim=1, return_counts=True)
    runs = [[int(run[0]), int(run[-1])] for run in offsets.split(widths.tolist())]
    return {"offsets": runs, "heads": bias.tolist()}


def sizes(residual: Tensor) -> dict[str, float]:
    return {"largest": float(residual.abs().max()), "rms": float(residual.square().mean().sqrt())}


def neighbours(probe: Probe) -> list[tuple[str, list[tuple[str, float]]]]:
    """Each added piece, with the pieces whose embeddings have the highest cosine with its own."""
    tokenizer = probe.tokenizer
    table = torch.nn.functional.normalize(probe.model.embedding.weight)  # [V, D]
    no_text = tokenizer.get_suppressed_ids(len(table))
    found = []
    for ids in torch.tensor(tokenizer.added_ids, dtype=torch.long).split(512):
        cosines = (table[ids] @ table.T).scatter_(1, ids[:, None], -1.0)  # not its own neighbour
        cosines[:, no_text] = -1.0
        best = cosines.topk(NEIGHBOURS)
        for id, values, near in zip(*(x.tolist() for x in (ids, *best)), strict=True):
            pairs = [(tokenizer.piece(n), round(v, 2)) for n, v in zip(near, values, strict=True)]
            found.append((tokenizer.piece(id), pairs))
    return found
