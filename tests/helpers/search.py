"""Sentences to search on, and a beam search written with Python lists."""

import math

import torch

from t5lite.decoding.options import Hypothesis
from t5lite.decoding.repetition import MIN_LOOP_TOKENS, get_max_repeats, trim_loop
from t5lite.model.config import END, START
from t5lite.model.layout import Packed

GERMAN = "translate English to German: "
SENTENCES = [
    "Good morning.",
    "The nurse said that the second dose can wait until the fever has gone down.",
    "Where is the station?",
    "Although it rained all week, the river stayed low, and the farmers were still worried.",
    "My sister keeps bees.",
]


def ends_in_loop(ids, source):
    for period in range(1, len(ids)):
        repeats = max(get_max_repeats(source) + 1, math.ceil(MIN_LOOP_TOKENS / period))
        if ids[-period * repeats :] == ids[-period:] * repeats:
            return True
    return False


@torch.no_grad()
def search_reference(model, source, options):
    """One sentence, with no cache."""
    beams, finished, limit = [(0.0, [])], [], options.get_length_limit(source)
    for length in range(1, limit + 1):
        targets = Packed([[START, *ids] for _, ids in beams])
        logits = model(Packed([source] * len(beams)), targets)[length - 1 :: length]
        scores = logits.log_softmax(1) + torch.tensor([score for score, _ in beams])[:, None]
        scores[:, [*options.banned, *[END] * (options.guarded and length == 1)]] = -math.inf
        values, tokens = scores.topk(options.beam + (options.beam > 1))
        candidates = [
            (score, [*ids, token])
            for (_, ids), *row in zip(beams, values.tolist(), tokens.tolist(), strict=True)
            for score, token in zip(*row, strict=True)
        ]
        normalizer, beams = length**options.length_penalty, []
        for rank, (score, ids) in enumerate(sorted(candidates, reverse=True)[: 2 * options.beam]):
            if ids[-1] == END:
                ended = Hypothesis(ids[:-1], score / normalizer, True)
            elif length == limit or (options.guarded and ends_in_loop(ids, source)):
                trimmed = trim_loop(ids, source) if options.guarded else ids
                ended = Hypothesis(trimmed, score / normalizer, False)
            else:
                beams = [*beams, (score, ids)][: options.beam]
                continue
            finished += [ended] * (rank < options.beam)
        finished.sort(key=lambda each: (options.guarded and not each.finished, -each.score))
        del finished[options.beam :]
        is_full = len(finished) == options.beam
        if not beams or (is_full and beams[0][0] / normalizer <= finished[-1].score):
            break
    return finished[: options.n_best]


def assert_same_hypotheses(actual, expected):
    assert [(h.ids, h.finished) for h in actual] == [(h.ids, h.finished) for h in expected]
    torch.testing.assert_close(
        *([h.score for h in x] for x in (actual, expected)), rtol=1e-4, atol=1e-4
    )


def make_varied(model):
    """Rescales a random untied model so that some outputs end, some loop and some run on."""
    model.head.weight.data *= 12
    model.head.weight.data[END] *= 1.5
    model.embedding.weight.data *= 0.3
    return model
