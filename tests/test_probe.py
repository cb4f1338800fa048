"""Recorded activations against transformers, and the effects of edits."""

import copy
import shutil

import pytest
import torch
from torch.testing import assert_close
from transformers import T5ForConditionalGeneration

from t5lite import Probe, UserError
from t5lite.checkpoint.metadata import CheckpointMetadata

GERMAN_PREFIX = "translate English to German: "
SOURCES = ["The cat sleeps.", "Yes.", "My neighbour sold his old car to a young teacher."]
TARGETS = ["Die Katze schläft gern den ganzen Tag in der Sonne.", "Ja.", "Er verkaufte es."]


@pytest.fixture(scope="module")
def small_probe():
    return Probe.from_pretrained("small", prefix=GERMAN_PREFIX)


@pytest.fixture
def tiny_probe(tiny_model):
    return Probe.from_pretrained(tiny_model, prefix="")


def assert_close_to_scale(actual, expected):
    assert_close(actual, expected, rtol=0, atol=1e-4 * float(expected.abs().max()))


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
@torch.no_grad()
def test_batched_activations_match_unbatched_transformers(name):
    probe = Probe.from_pretrained(name, prefix=GERMAN_PREFIX)
    reference = T5ForConditionalGeneration.from_pretrained(name, attn_implementation="eager")
    for trace in probe.traces(SOURCES, TARGETS):
        outputs = reference(
            torch.tensor([trace.source_ids]),
            labels=torch.tensor([trace.target_ids]),
            output_attentions=True,
            output_hidden_states=True,
        )
        expected = {
            "encoder.*.self_attention.weights": outputs.encoder_attentions,
            "decoder.*.self_attention.weights": outputs.decoder_attentions,
            "decoder.*.cross_attention.weights": outputs.cross_attentions,
        }
        for stack in ("encoder", "decoder"):
            first, *middle, last = outputs[f"{stack}_hidden_states"]
            expected[f"{stack}.embedding"], expected[f"{stack}.output"] = [first], [last]
            expected[f"{stack}.[0-{len(middle) - 1}].residual"] = middle
        for pattern, tensors in expected.items():
            for activation, tensor in zip(probe.names(pattern), tensors, strict=True):
                assert_close_to_scale(trace[activation], tensor[0])
        assert_close_to_scale(-trace.log_probs.mean(), outputs.loss)
        last_layer = trace[probe.names("decoder.*.residual")[-1]]
        assert_close(probe.lens(last_layer), outputs.logits[0].softmax(-1), rtol=0, atol=1e-4)


def test_named_activations_reconstruct_layer(tiny_probe):
    layer = tiny_probe.model.decoder.layers[1].requires_grad_(False)
    for trace in tiny_probe.traces(SOURCES, TARGETS):
        recorded = {name.removeprefix("decoder.1."): x for name, x in trace.activations.items()}
        for kind in ("self_attention", "cross_attention"):
            assert_close_to_scale(
                recorded[f"{kind}.scores"].softmax(-1), recorded[f"{kind}.weights"]
            )
            assert_close_to_scale(
                recorded[f"{kind}.weights"] @ recorded[f"{kind}.values"], recorded[f"{kind}.heads"]
            )
            concatenated = recorded[f"{kind}.heads"].transpose(0, 1).flatten(1)
            assert_close_to_scale(
                getattr(layer, kind).out(concatenated), recorded[f"{kind}.output"]
            )
            # An untrained position bias is 0, and the last query attends to every key.
            scores = recorded[f"{kind}.queries"] @ recorded[f"{kind}.keys"].mT
            assert_close_to_scale(scores[:, -1], recorded[f"{kind}.scores"][:, -1])
        assert_close_to_scale(
            layer.feed_forward.down(recorded["feed_forward.activations"]),
            recorded["feed_forward.output"],
        )
        sublayer_sum = sum(trace[name] for name in tiny_probe.names("decoder.1.*.output"))
        assert_close_to_scale(trace["decoder.0.residual"] + sublayer_sum, recorded["residual"])
        assert len(recorded["residual"]) == len(trace.target_pieces)
        assert recorded["cross_attention.keys"].shape[1] == len(trace.source_pieces)


def test_every_activation_can_be_replaced(tiny_probe):
    pair = SOURCES[0], TARGETS[1]
    baseline = tiny_probe.trace(*pair)
    for name in tiny_probe.names():
        with tiny_probe.edit(name, lambda x: x.roll(1, -1)):
            edited = tiny_probe.trace(*pair, record=name)
        assert_close(edited[name], baseline[name].roll(1, -1))
        assert not torch.equal(edited.log_probs, baseline.log_probs), name


def test_heads_off_equals_zeroed_weights_when_tracing_and_translating(small_probe):
    heads = {"decoder.[2-5].cross_attention": [0, 1, 2, 3, 5, 6], "encoder.0.self_attention": [3]}
    ablated = Probe(
        copy.deepcopy(small_probe.model), small_probe.tokenizer, GERMAN_PREFIX, max_length=12
    )
    hooked = Probe(small_probe.model, small_probe.tokenizer, GERMAN_PREFIX, max_length=12)
    with torch.no_grad():
        ablated.model.encoder.layers[0].self_attention.out.weight.view(512, 8, 64)[:, 3] = 0
        for layer in ablated.model.decoder.layers[2:]:
            layer.cross_attention.out.weight.view(512, 8, 64)[:, [0, 1, 2, 3, 5, 6]] = 0
    with hooked.heads_off(heads):
        traces = hooked.traces(SOURCES)
    for actual, expected in zip(traces, ablated.traces(SOURCES), strict=True):
        assert actual.target_ids == expected.target_ids
        assert_close_to_scale(actual.log_probs, expected.log_probs)
    assert [trace.translation for trace in traces] != hooked.translate(SOURCES)


def test_attention_edit_applies_to_cached_decoding(small_probe):
    probe = Probe(small_probe.model, small_probe.tokenizer, GERMAN_PREFIX, max_length=8)
    with probe.edit("decoder.*.cross_attention.weights", torch.zeros_like):
        translations = probe.translate(SOURCES)
    assert len(set(translations)) == 1


def test_patch_copies_only_selected_tokens(small_probe):
    donor = small_probe.trace("The dog is red.")
    baseline = small_probe.translate(["The house is old."])
    with small_probe.patch("encoder.embedding", donor, tokens=[donor.source_pieces.index("▁dog")]):
        partly_patched = small_probe.translate(["The house is old."])
    with small_probe.patch("encoder.3.residual", donor):
        fully_patched = small_probe.translate(["The house is old."])
    assert partly_patched == small_probe.translate(["The dog is old."]) != baseline
    assert fully_patched == [donor.translation]


def test_decoder_patch_requires_target(tiny_probe):
    donor = tiny_probe.trace("One.", "Ja.")
    with tiny_probe.patch("decoder.1.residual", donor):
        assert_close_to_scale(tiny_probe.trace("Something else.", "Ja.").log_probs, donor.log_probs)
        with pytest.raises(UserError, match="requires a target"):
            tiny_probe.translate(["Two."])


def test_hooks_are_removed_after_exception(tiny_probe):
    tiny_probe.trace("One.", "Ja.")
    with pytest.raises(ZeroDivisionError), tiny_probe.edit("*", lambda x: 1 / 0):
        tiny_probe.trace("One.", "Ja.")
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in tiny_probe.model.modules())


def test_prefix_defaults_to_training_prefix(tiny_model, tmp_path):
    run = shutil.copytree(tiny_model, tmp_path / "run")
    CheckpointMetadata(["pt-en"], {"pt-en": "to English: "}).save(run)
    trace = Probe.from_pretrained(run).trace("Sim.", "Yes.")
    assert trace.source_pieces[:3] == ["▁to", "▁English", ":"]


def test_invalid_arguments_raise_user_error(tiny_probe):
    with pytest.raises(UserError, match="Did you mean encoder.1.residual"):
        tiny_probe.trace("One.", record="encoder.1.residue")
    with pytest.raises(UserError, match="was not recorded"):
        tiny_probe.trace("One.", "Ja.", record="encoder.*")["decoder.output"]
    with pytest.raises(UserError, match="heads 0 to 3"), tiny_probe.heads_off({"*attention": [4]}):
        pass
    with (
        pytest.raises(UserError, match="replacement"),
        tiny_probe.edit("*heads", lambda x: x[0].zero_()),
    ):
        tiny_probe.trace("One.", "Ja.")  # one head's tensor must not be broadcast to all heads
    with pytest.raises(UserError, match="3 sources, but 1 targets"):
        tiny_probe.traces(SOURCES, ["Ja."])
    with pytest.raises(UserError, match="a list"):
        tiny_probe.translate("One.")
