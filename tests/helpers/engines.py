"""Engines with scripted output, for testing the layers above the model.

Run as a script, this is the `t5lite` command with an engine that converts text to uppercase.
"""

import os
import random
import re
import signal
from functools import cache
from types import SimpleNamespace

from t5lite import Tokenizer, Translator
from t5lite.checkpoint.metadata import CheckpointMetadata
from t5lite.checkpoint.resolve import ResolvedCheckpoint
from t5lite.cli import main
from t5lite.decoding.options import Hypothesis
from t5lite.tokenizer.vocabulary import extend_vocabulary

FAULTY_REPLIES = {
    "empty_output": lambda text: "",
    "constant_output": lambda text: "Uma frase qualquer, com 7 palavras.",
    "duplicated_output": lambda text: f"{text} {text}",
    "wrong_digits": lambda text: re.sub(r"\d", "8", text),
}


@cache
def get_tokenizer(method="chars"):
    return extend_vocabulary(Tokenizer.from_pretrained("small"), method, [], {}, 0)[0]


class ScriptedEngine:
    """Translates each text as `reply(text)` without the banned ids, and records it in `inputs`."""

    def __init__(self, reply=str.upper, tokenizer=None):
        self.reply, self.tokenizer = reply, tokenizer or get_tokenizer()
        self.model = SimpleNamespace(config=SimpleNamespace(vocab_size=len(self.tokenizer) + 28))
        self.inputs = []

    def search(self, sources, options):
        banned = set(options.banned)
        texts = [self.tokenizer.decode(ids) for ids in sources]
        self.inputs += texts
        outputs = [self.tokenizer.encode(self.reply(text))[:-1] for text in texts]
        return [[Hypothesis([id for id in ids if id not in banned], 0, True)] for ids in outputs]

    def score(self, sources, targets, length_penalty):
        return [-float(len(ids)) for ids in targets]


def make_corrupting_reply(seed):
    """Returns a reply function that randomly deletes, duplicates and substitutes words."""
    rng = random.Random(seed)

    def corrupt_text(text):
        words = text.split()
        substitutes = [*words, "Z1", "Z7", "17", "%", "casa", ""]
        return " ".join(
            rng.choice([word] * 6 + [rng.choice(substitutes), word * 2, ""]) for word in words
        )

    return corrupt_text


def make_translator(engine, direction="en-pt", characters=None):
    metadata = CheckpointMetadata([direction], {direction: ""}, characters=characters or {})
    resolved = ResolvedCheckpoint("scripted", direction, "", metadata)
    return Translator(engine, engine.tokenizer, resolved)


def uppercase_or_raise_signal(text):
    """Raises the signal $SIGNAL_NAME in this process if `text` equals $SIGNAL_AT_TEXT."""
    if text == os.environ.get("EMPTY_REPLY_TEXT"):
        return ""
    if text == os.environ.get("SIGNAL_AT_TEXT"):
        os.kill(os.getpid(), getattr(signal, os.environ["SIGNAL_NAME"]))
    return text.upper()


if __name__ == "__main__":
    engine = ScriptedEngine(uppercase_or_raise_signal, Tokenizer.from_pretrained("small"))
    Translator.from_pretrained = lambda *_, **__: make_translator(engine)
    main()
