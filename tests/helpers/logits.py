"""Teacher-forced logits from t5lite's T5 and from transformers', for (source, target) id pairs."""

import torch

from t5lite.model.config import START
from t5lite.model.layout import Packed


def compute_logits(model, examples=(([5, 6, 7, 1], [8, 9, 1]),)):
    sources = Packed([source for source, _ in examples])
    decoder_inputs = Packed([[START, *target[:-1]] for _, target in examples])
    return model(sources, decoder_inputs)


def compute_transformers_logits(model, examples):
    return torch.cat(
        [
            model(input_ids=torch.tensor([source]), labels=torch.tensor([target])).logits[0]
            for source, target in examples
        ]
    )
