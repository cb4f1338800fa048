"""Attention kernels: fused on a GPU, and memory-bound decoding on a CPU."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from t5lite.kernels.sparse import sum_weighted_rows
from t5lite.model.layers import AttentionKV, DotProductAttention

# Only the memory-efficient kernel differentiates a bias. cuDNN, which torch prefers on some GPUs,
# builds a plan for each new shape. The math backend covers head sizes that the first rejects.
SDPA_BACKENDS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class FusedAttention(nn.Module):
    """torch's scaled_dot_product_attention, which never stores the [B, H, L, S] scores."""

    def __init__(self, module: DotProductAttention) -> None:
        super().__init__()
        self.dropout = module.dropout

    def forward(self, queries: Tensor, kv: AttentionKV) -> Tensor:  # [B, H, L, K]
        bias = kv.bias.to(queries.dtype).expand(*queries.shape[:3], kv.keys.shape[2])
        dropout_rate = self.dropout.p if self.training else 0.0
        with sdpa_kernel(SDPA_BACKENDS):
            return nn.functional.scaled_dot_product_attention(
                queries, kv.keys, kv.values, bias, dropout_rate, scale=1.0
            )


class EmbeddingBagAttention(DotProductAttention):
    """With a few queries for each sentence, attention is thousands of tiny matmuls, bound by
    memory latency. Each is a weighted sum of rows, which `embedding_bag` computes with prefetching.
    """

    def forward(self, queries: Tensor, kv: AttentionKV) -> Tensor:  # [B, H, L, K]
        if not kv.keys.mT.is_contiguous():  # whole sentences, not the KV cache
            return super().forward(queries, kv)
        scores = batched_matmul(queries, kv.keys.mT) + kv.bias
        return batched_matmul(scores.softmax(-1).to(queries.dtype), kv.values)


def batched_matmul(weights: Tensor, matrices: Tensor) -> Tensor:
    """`weights @ matrices`: [B, H, L, N] and [B, H, N, M] to [B, H, L, M]."""
    B, H, L, N = weights.shape
    rows, offsets = build_bag_indices(B * H, L, N)
    flat_weights = weights.to(matrices.dtype).flatten()
    sums = sum_weighted_rows(matrices.flatten(0, 2), rows, offsets, flat_weights)
    return sums.view(B, H, L, -1).to(weights.dtype)


@lru_cache(maxsize=32)
def build_bag_indices(matrix_count: int, query_count: int, row_count: int) -> tuple[Tensor, Tensor]:
    """For each query, the indices of its matrix's rows; and the offsets between queries."""
    rows = torch.arange(matrix_count * row_count, dtype=torch.int32).view(matrix_count, 1, -1)
    offsets = torch.arange(matrix_count * query_count + 1, dtype=torch.int32) * row_count
    return rows.expand(-1, query_count, -1).flatten(), offsets
