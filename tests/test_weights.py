"""Loading and saving model directories in the layouts that Hugging Face checkpoints use."""

import json
import os
import shutil
import stat

import pytest
import torch
from helpers.logits import compute_logits, compute_transformers_logits
from helpers.models import TINY
from safetensors.torch import load_file, save_file
from transformers import T5Config as TransformersConfig
from transformers import T5ForConditionalGeneration

from t5lite import T5, Tokenizer, UserError
from t5lite.model.config import MAX_GENERATION_TOKENS, T5Config
from t5lite.model.weights import EMBEDDING_ALIASES, LM_HEAD_KEY, UNUSED_BIAS_KEY

NORM_KEY = "encoder.final_layer_norm.weight"


@pytest.fixture
def model_directory(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


@pytest.fixture(scope="module")
def expected_logits(tiny_model):
    return compute_logits(T5.from_pretrained(tiny_model))


def pop_tensors(directory):
    """Returns the tensors in model.safetensors, and deletes the file."""
    path = directory / "model.safetensors"
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items()}
    path.unlink()
    return tensors


@pytest.mark.parametrize("aliases", [EMBEDDING_ALIASES[1:], (*EMBEDDING_ALIASES, LM_HEAD_KEY)])
def test_embedding_loads_from_any_aliases(model_directory, expected_logits, aliases):
    tensors = pop_tensors(model_directory)
    embedding = tensors.pop("shared.weight")
    tensors |= {alias: embedding.clone() for alias in aliases}
    save_file(tensors, model_directory / "model.safetensors")
    model = T5.from_pretrained(model_directory)
    assert model.head.weight is model.embedding.weight
    assert torch.equal(compute_logits(model), expected_logits)


def test_distinct_lm_head_overrides_tie_word_embeddings(model_directory, expected_logits):
    tensors = pop_tensors(model_directory)
    tensors["lm_head.weight"] = 2 * tensors["shared.weight"]
    save_file(tensors, model_directory / "model.safetensors")
    assert torch.equal(compute_logits(T5.from_pretrained(model_directory)), 2 * expected_logits)


def test_sharded_checkpoint_loads(tiny_model, expected_logits, tmp_path):
    reference = T5ForConditionalGeneration.from_pretrained(tiny_model)
    reference.save_pretrained(tmp_path, max_shard_size="50KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert torch.equal(compute_logits(T5.from_pretrained(tmp_path)), expected_logits)


@pytest.mark.parametrize("is_zip", [False, True], ids=["pre-zip", "zip"])
def test_ptt5_2020_layout_matches_transformers(tiny_model, tmp_path, is_zip):
    """The layout is pytorch_model.bin, spiece.model without sentinels, and a 2020 config.json.

    That config has no num_decoder_layers, feed_forward_proj, relative_attention_max_distance or
    tie_word_embeddings. The weights include every embedding alias and a cross-attention bias.
    """
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_heads": 2, "num_layers": 3}
    config = {"model_type": "t5", "architectures": ["T5WithLMHeadModel"], "n_positions": 512}
    (tmp_path / "config.json").write_text(json.dumps(config | sizes))
    torch.manual_seed(0)
    reference = T5ForConditionalGeneration(
        TransformersConfig(**sizes, decoder_start_token_id=0)
    ).eval()
    state_dict = reference.state_dict()
    assert state_dict.keys() >= {*EMBEDDING_ALIASES, LM_HEAD_KEY}
    state_dict[UNUSED_BIAS_KEY] = torch.randn(32, 2)
    torch.save(state_dict, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    sentencepiece_model = Tokenizer.from_pretrained(tiny_model).model
    del sentencepiece_model.pieces[32_000:]
    (tmp_path / "spiece.model").write_bytes(sentencepiece_model.SerializeToString())

    model, tokenizer = T5.from_pretrained(tmp_path), Tokenizer.from_pretrained(tmp_path)
    assert len(tokenizer) == 32_100 and model.head.weight is model.embedding.weight
    examples = [(tokenizer.encode("Good evening. " * 50), tokenizer.encode("Boa noite."))]
    expected = compute_transformers_logits(reference, examples)
    torch.testing.assert_close(compute_logits(model, examples), expected, atol=1e-4, rtol=1e-4)


def test_real_ptt5_config_and_vocabulary_load(shared):
    tokenizer = Tokenizer.from_pretrained(shared / "ptt5")
    assert len(tokenizer) == 32_100 and tokenizer.can_round_trip("Boa noite, irmã.")
    sizes = {"d_model": 768, "d_kv": 64, "d_ff": 3072, "num_heads": 12}
    expected = T5Config(**sizes, num_layers=12, num_decoder_layers=12)
    assert T5Config.read(shared / "ptt5" / "config.json") == expected


def test_transformers_default_generation_exceeds_20_tokens(tmp_path):
    torch.manual_seed(0)
    model = T5(TINY)
    with torch.no_grad():  # token 1712 always has the highest logit, so EOS is never generated
        model.embedding.weight[:, 0] = 100
        model.embedding.weight[1712, 0] = 300
    model.save(tmp_path)
    reference = T5ForConditionalGeneration.from_pretrained(tmp_path)
    source = torch.tensor([[5, 6, 1]])
    assert reference.generate(source).shape[1] == MAX_GENERATION_TOKENS
    assert reference.generate(source, max_length=7).shape[1] == 7
    assert reference.generate(source, max_new_tokens=7).shape[1] == 1 + 7


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX file modes")
@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_saved_files_follow_umask(tmp_path, umask):
    original_umask = os.umask(umask)
    try:
        T5(TINY).save(tmp_path)
    finally:
        assert os.umask(original_umask) == umask
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o666 & ~umask}


@pytest.mark.parametrize(
    ("corrupt_tensors", "expected"),
    [
        (lambda tensors: tensors.pop(NORM_KEY), f"missing the tensor {NORM_KEY}"),
        (
            lambda tensors: tensors.update({NORM_KEY: torch.ones(3)}),
            rf"{NORM_KEY} has the shape \[3\]",
        ),
        (lambda tensors: tensors.update(extra=torch.ones(3)), "unexpected tensor extra"),
    ],
)
def test_error_names_invalid_tensor(model_directory, corrupt_tensors, expected):
    corrupt_tensors(tensors := pop_tensors(model_directory))
    save_file(tensors, model_directory / "model.safetensors")
    with pytest.raises(UserError, match=expected):
        T5.from_pretrained(model_directory)


@pytest.mark.parametrize("filename", ["model.safetensors", "config.json"])
def test_error_names_truncated_file(model_directory, filename):
    path = model_directory / filename
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match=filename):
        T5.from_pretrained(model_directory)


def test_other_model_type_is_rejected(model_directory):
    (model_directory / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(UserError, match="model_type must be t5, not bert"):
        T5.from_pretrained(model_directory)
