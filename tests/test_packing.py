import random
from itertools import batched

import pytest
import torch
from helpers.models import make_examples

from t5lite import Tokenizer
from t5lite.data.formats.reader import read_complete_pairs
from t5lite.data.sources import find_sources
from t5lite.directions import PREFIXES
from t5lite.model.layout import shift_right
from t5lite.training.microbatch import IGNORED_LABEL
from t5lite.training.packing import RowPacker

MAX_GRAPHS = 8


def read_examples(table, shape):
    source_ids, source_segments, target_ids, target_segments, labels = table.split(shape.widths, 1)
    assert torch.equal(labels == IGNORED_LABEL, target_segments == 0)
    for segment in range(1, int(source_segments.max()) + 1):
        in_source, in_target = source_segments == segment, target_segments == segment
        assert torch.equal(in_source.any(1), in_target.any(1))  # both are in one row
        target = labels[in_target].tolist()
        assert target_ids[in_target].tolist() == shift_right(target)
        yield source_ids[in_source].tolist(), target


@pytest.mark.parametrize("seed", range(20))
def test_rows_hold_every_example_once_in_a_known_shape(seed):
    rng = random.Random(seed)
    max_tokens, sample_length = rng.choice([16, 256, 1000, 9000]), rng.randint(1, 200)

    def make_step(max_length):
        lengths = [rng.randint(1, max_length) for _ in range(rng.randint(0, 90))]
        return make_examples(lengths, rng.random())

    packer = RowPacker([make_step(sample_length) for _ in range(seed)], 200, max_tokens)
    assert len(packer.shapes) + 1 <= MAX_GRAPHS
    assert all(s.row_count == 1 or s.row_count * max(s[1:]) <= max_tokens for s in packer.shapes)
    examples = make_step(200)
    microbatches = list(packer.pack(examples))
    assert {shape for shape, _ in microbatches} <= set(packer.shapes)
    actual = [example for shape, table in microbatches for example in read_examples(table, shape)]
    assert sorted(actual) == sorted(examples)


@pytest.fixture(scope="module")
def corpus_examples(shared):
    sources = find_sources([str(shared / "corpora/train")])
    pairs = random.Random(0).sample(list(read_complete_pairs(sources)), 24_576)
    encode = Tokenizer.from_pretrained("small").encode_batch
    sources = encode(PREFIXES["en-pt"] + english for english, _ in pairs)
    examples = zip(sources, encode(portuguese for _, portuguese in pairs), strict=True)
    return [example for example in examples if max(map(len, example)) <= 256]


@pytest.mark.parametrize("pair_count", [64, 256])
@pytest.mark.parametrize("max_tokens", [2560, 13824])  # base's and small's, in 8 GiB
def test_rows_of_real_text_are_90_percent_full(corpus_examples, pair_count, max_tokens):
    steps = list(map(list, batched(corpus_examples, pair_count)))[:-1]
    sample, steps = steps[: 8192 // pair_count], steps[8192 // pair_count :]
    packer = RowPacker(sample, 256, max_tokens)
    padded_count = sum(shape.token_count for step in steps for shape, _ in packer.pack(step))
    fill = (
        sum(len(source) + len(target) for step in steps for source, target in step) / padded_count
    )
    print(f"{fill:.1%} full, {len(packer.shapes) + 1} graphs")
    assert fill >= 0.9 and len(packer.shapes) + 1 <= MAX_GRAPHS
