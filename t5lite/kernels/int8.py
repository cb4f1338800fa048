"""int8 matmuls on an x86 CPU.

Each row of a weight matrix, and each token's input, is quantized with its own scale. oneDNN
multiplies the integers, and the result is multiplied by both scales.
"""

import torch
from torch import Tensor, nn

from t5lite.kernels.sparse import CSRMatrix
from t5lite.model.layers import FeedForward, NormLinear

ZERO_POINT = 128  # the uint8 value that represents 0
ROUNDING_OFFSET = torch.tensor(ZERO_POINT + 0.5)  # truncation then rounds to nearest
MIN_SCALE = 1e-30  # avoids dividing a row of zeros by zero


def supports_int8(device: torch.device) -> bool:
    has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and has_avx2 and torch.backends.mkldnn.is_available()


def has_vnni() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_vnni_supported()


class QuantizedWeight:
    """A matrix [outputs, inputs] in int8, prepacked in oneDNN's layout."""

    def __init__(self, weight: Tensor) -> None:
        # Without VNNI, products are first added in pairs in 16 bits, which 8-bit weights overflow.
        max_value = 127 if has_vnni() else 63
        self.scales = (
            torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=MIN_SCALE) / max_value
        )
        integers = (weight / self.scales[:, None]).round_()
        self.packed = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        # Given ZERO_POINT, oneDNN would recompute this correction in every matmul.
        self.bias = -ZERO_POINT * integers.sum(1) * self.scales

    def matmul(self, x: Tensor) -> Tensor:
        """`(x - ZERO_POINT) @ weight.T` for uint8 x. int8 can be 5,000 times slower."""
        operands = (x, 1.0, 0, self.packed, self.scales, self.zero_points, self.bias)
        fp32_output: tuple = (1.0, 0, torch.float32, "none", [], "")
        return torch.ops.onednn.qlinear_pointwise.default(*operands, *fp32_output)


def quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    """uint8 [T, D] and scales [T, 1]: x is approximately (integers - ZERO_POINT) * scales."""
    scales = x.abs().amax(1, keepdim=True).clamp_(min=MIN_SCALE).div_(127)
    return torch.addcdiv(ROUNDING_OFFSET, x, scales).short().byte(), scales


class Int8Linear(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.quantized = QuantizedWeight(weight)

    def forward(self, x: Tensor) -> Tensor:  # [T, inputs] to [T, outputs]
        integers, scales = self.quantize(x)
        return self.quantized.matmul(integers).mul_(scales)

    def quantize(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return quantize(x)


class Int8Head(Int8Linear):
    """The final hidden state has outlier features, whose weight columns are small. Normalizing
    the columns scales the outliers down, so that the other features are not quantized to zero."""

    def __init__(self, weight: Tensor) -> None:
        weight = weight - weight.mean(0)  # shifts all logits alike, which the softmax ignores
        column_scales = compute_column_rms(weight)
        super().__init__(weight.div_(column_scales))
        self.gain = column_scales

    def quantize(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return quantize(x * self.gain)


class Int8NormLinear(Int8Linear):
    """The norm divides each token by a scalar, which is folded into that token's scale."""

    def __init__(self, module: NormLinear) -> None:
        column_scales = compute_column_rms(module.linear.weight).sqrt()  # partial smoothing
        super().__init__(module.linear.weight / column_scales)
        self.gain, self.eps = module.norm.weight * column_scales, module.norm.eps

    def quantize(self, x: Tensor) -> tuple[Tensor, Tensor]:
        integers, scales = quantize(x * self.gain)
        mean_square = torch.linalg.vector_norm(x, dim=1, keepdim=True).square_().div_(x.shape[1])
        return integers, scales.mul_(mean_square.add_(self.eps).rsqrt_())


class Int8ReLUFeedForward(nn.Module):
    """Sums only the rows of the few active neurons: see kernels/sparse.py."""

    def __init__(self, module: FeedForward) -> None:
        super().__init__()
        self.up = Int8NormLinear(module.up)
        self.down = torch.ops.quantized.embedding_bag_byte_prepack(
            module.down.weight.T.contiguous()
        )

    def forward(self, x: Tensor) -> Tensor:  # [T, D]
        integers, scales = self.up.quantize(x)
        # A positive scale commutes with ReLU, so it is applied last.
        active = CSRMatrix(self.up.quantized.matmul(integers))
        return torch.ops.quantized.embedding_bag_byte_rowwise_offsets(
            self.down, active.columns, active.row_offsets[:-1], per_sample_weights=active.values
        ).mul_(scales)


def compute_column_rms(weight: Tensor) -> Tensor:
    return (weight.norm(dim=0) / len(weight) ** 0.5).clamp(min=MIN_SCALE)
