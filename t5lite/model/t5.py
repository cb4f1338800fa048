"""T5: an encoder reads the source, and a decoder predicts the target one token after another.

Hidden states are [T, D]: the tokens of all sentences, concatenated. D is d_model.
"""

from dataclasses import replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from t5lite.model import weights
from t5lite.model.config import T5Config
from t5lite.model.layers import AttentionKV, CrossAttention, FeedForward, RMSNorm, SelfAttention
from t5lite.model.layout import Layout, Packed, PackedRows
from t5lite.model.position import PositionBias


class EncoderLayer(nn.Module):
    def __init__(self, config: T5Config, layer_index: int) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config, layer_index)
        self.feed_forward = FeedForward(config)
        self.dropout = nn.Dropout(config.dropout_rate)

    def forward(self, x: Tensor, layout: Layout, bias: Tensor) -> Tensor:
        x = x + self.dropout(self.self_attention(x, layout, bias))
        return x + self.dropout(self.feed_forward(x))


class DecoderLayer(nn.Module):
    def __init__(self, config: T5Config, layer_index: int) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config, layer_index)
        self.cross_attention = CrossAttention(config)
        self.feed_forward = FeedForward(config)
        self.dropout = nn.Dropout(config.dropout_rate)

    def forward(self, x: Tensor, layout: Layout, bias: Tensor, source: AttentionKV) -> Tensor:
        x = x + self.dropout(self.self_attention(x, layout, bias))
        x = x + self.dropout(self.cross_attention(x, layout, source))
        return x + self.dropout(self.feed_forward(x))


class Encoder(nn.Module):
    def __init__(self, config: T5Config) -> None:
        super().__init__()
        self.position = PositionBias(config, causal=False)
        self.layers = nn.ModuleList(EncoderLayer(config, i) for i in range(config.num_layers))
        self.norm = RMSNorm(config)
        self.dropout = nn.Dropout(config.dropout_rate)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        x, bias = self.dropout(x), layout.bias(self.position)
        for layer in self.layers:
            x = layer(x, layout, bias)
        return self.dropout(self.norm(x))


class Decoder(nn.Module):
    def __init__(self, config: T5Config) -> None:
        super().__init__()
        layer_count = config.num_decoder_layers
        self.position = PositionBias(config, causal=True)
        self.layers = nn.ModuleList(DecoderLayer(config, i) for i in range(layer_count))
        self.norm = RMSNorm(config)
        self.dropout = nn.Dropout(config.dropout_rate)

    def forward(self, x: Tensor, layout: Layout, memory: list[AttentionKV]) -> Tensor:
        x, bias = self.dropout(x), layout.bias(self.position)
        for layer, source in zip(self.layers, memory, strict=True):
            x = layer(x, layout, bias, source)
        return self.dropout(self.norm(x))


class T5(nn.Module):
    """`T5(config)` has random weights; `T5.from_pretrained(name)` has published or saved ones."""

    def __init__(self, config: T5Config) -> None:
        super().__init__()
        self.config = config
        table = torch.empty(config.vocab_size, config.d_model).uniform_(-1, 1)
        self.embedding = nn.Embedding.from_pretrained(table, freeze=False)
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.head_scale = config.d_model**-0.5 if config.scale_decoder_outputs else 1.0
        self._tie_weights()

    def encode(self, source: Packed | PackedRows) -> list[AttentionKV]:
        """The decoder's memory of the source: keys and values for each of its layers."""
        encoded = self.encoder(self.embedding(source.ids), source)  # [T, D]
        attentions = (m for m in self.decoder.modules() if isinstance(m, CrossAttention))
        return [attention.compute_kv(encoded, source) for attention in attentions]

    def decode(self, ids: Tensor, layout: Layout, memory: list[AttentionKV]) -> Tensor:
        """Target tokens, [T], to the states that predict each one's successor, [T, D]."""
        return self.decoder(self.embedding(ids), layout, memory)

    def logits(self, hidden: Tensor) -> Tensor:  # [T, D] to [T, vocabulary]
        return self.head(hidden * self.head_scale)

    def forward(self, source: Packed, target: Packed) -> Tensor:
        """Logits for the token after each of `target`'s, whose sentences begin with START."""
        return self.logits(self.decode(target.ids, target, self.encode(source)))

    @classmethod
    def from_pretrained(cls, name: str | Path) -> Self:
        """From a short name, a Hub name or a directory. The model is in fp32 and eval mode."""
        config, tensors = weights.load_pretrained(name)
        with torch.device("meta"):  # shapes only: skips random initialization
            model = cls(config)
        model.load_state_dict(weights.from_hf_state_dict(model, tensors, name), assign=True)
        model._tie_weights()
        return model.eval()

    def save(self, directory: Path) -> None:
        """Writes config.json and model.safetensors in Hugging Face's format."""
        weights.save_pretrained(self, self.config, directory)

    def grow(self, token_count: int, init_weights: dict[int, dict[int, float]]) -> None:
        """Extends the vocabulary to `token_count` ids. A new row is the mean of the old rows,
        moved towards each old row in its `init_weights` by that row's weight."""
        row_count = max(self.config.vocab_size, -(-token_count // 64) * 64)  # aligned for matmuls
        first_new_id = min([self.config.vocab_size, *init_weights])  # T5 has unused rows

        def extend_matrix(weight: Tensor) -> nn.Parameter:
            old = weight.detach()[:first_new_id]
            mean = old.mean(0)
            new = torch.cat([old, mean.expand(row_count - first_new_id, -1)])
            for token_id, mixture in init_weights.items():
                new[token_id] += torch.tensor([*mixture.values()]) @ (old[[*mixture]] - mean)
            return nn.Parameter(new)

        self.embedding.weight = extend_matrix(self.embedding.weight)
        if not self.config.tie_word_embeddings:
            self.head.weight = extend_matrix(self.head.weight)
        self.embedding.num_embeddings = self.head.out_features = row_count
        self.config = replace(self.config, vocab_size=row_count)
        self._tie_weights()

    def _tie_weights(self) -> None:
        if self.config.tie_word_embeddings:
            self.head.weight = self.embedding.weight
