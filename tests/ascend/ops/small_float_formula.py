"""Tables of the floats of 4 and 8 bits, and quantization by searching those tables."""

import math

import torch
import torch.nn.functional as F

import torch_npu

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
HIF8, E8M0 = torch_npu.hifloat8, torch_npu.float8_e8m0fnu
E2M1, E1M2 = torch_npu.float4_e2m1fn_x2, torch_npu.float4_e1m2fn_x2


def _hifloat8(code):
    """Reads the fields from the code's digits."""
    sign, digits = (-1) ** (code >> 7), f"{code & 127:07b}"
    if digits == "0000000":
        return math.nan if sign < 0 else 0.0
    if digits == "1101111":
        return sign * math.inf
    for prefix, width in {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}.items():
        if digits.startswith(prefix):
            exponent, mantissa = digits[len(prefix) :][:width], digits[len(prefix) + width :]
            power = (-1) ** int(exponent[0]) * int("1" + exponent[1:], 2) if width else 0
            return sign * int("1" + mantissa, 2) * 2.0 ** (power - len(mantissa))
    return sign * 2.0 ** (int(digits, 2) - 23)


def _signed(*magnitudes):
    positive = torch.tensor(magnitudes, dtype=torch.float64)
    return torch.cat([positive, -positive])


BYTES = torch.arange(256, dtype=torch.uint8)
TABLES = {
    E4M3: BYTES.view(E4M3).double(),
    E5M2: BYTES.view(E5M2).double(),
    HIF8: torch.tensor([_hifloat8(code) for code in range(256)], dtype=torch.float64),
    E2M1: _signed(0, 0.5, 1, 1.5, 2, 3, 4, 6),
    E1M2: _signed(*(step / 4 for step in range(8))),
}


def greatest(kind):
    return TABLES[kind].nan_to_num(0, 0, 0).max().item()


def decode(codes, kind):
    """Returns float64 values. Those of 4 bits are unpacked along the last dimension."""
    codes = codes.contiguous().view(torch.uint8).long()
    if kind in (E2M1, E1M2):
        codes = torch.stack([codes & 15, codes >> 4], -1).flatten(-2)
    return TABLES[kind][codes]


def nearest(x, kind, round_mode="rint"):
    """Returns the values to which `x` rounds, with saturation."""
    table = TABLES[kind]
    values = table[table.isfinite()].unique()
    x = x.double().clamp(values[0], values[-1]).contiguous()
    index = (torch.searchsorted(values, x, right=True) - 1).clamp(max=len(values) - 2)
    low, high = values[index], values[index + 1]
    if round_mode == "floor":
        return torch.where(x == high, high, low)
    is_away = round_mode == "round" or kind == HIF8
    tie_rises = x > 0 if is_away else (index - len(values) // 2) % 2 == 1
    return torch.where((x - low > high - x) | (x - low == high - x) & tie_rises, high, low)


def random_codes(kind, *shape):
    """Returns codes of moderate size for a tensor of this shape, and their values."""
    table = TABLES[kind]
    usable = ((table.abs() <= 8) & (table.abs() >= 0.25)).nonzero()[:, 0].byte()
    codes = usable[torch.randint(len(usable), shape)]
    values = table[codes.long()]
    if kind in (E2M1, E1M2):
        codes = codes[..., ::2] | codes[..., 1::2] << 4
    return codes.view(kind) if isinstance(kind, torch.dtype) else codes, values


def code_of(kind):
    """Returns what an argument such as `x_dtype` has to say about codes of this kind."""
    return None if isinstance(kind, torch.dtype) else kind


def spread(table, sizes, *blocks):
    """Repeats each entry over its block in the last dimensions, which get these sizes."""
    for dim in range(-len(blocks), 0):
        table = table.repeat_interleave(blocks[dim], dim).narrow(dim, 0, sizes[dim])
    return table


def block_maxima(x, rows, columns):
    padded = F.pad(x.double().abs(), (0, -x.size(-1) % columns, 0, -x.size(-2) % rows))
    return padded.unflatten(-1, (-1, columns)).unflatten(-3, (-1, rows)).amax((-1, -3))


def mx_exponents(maxima, kind, scale_alg=0, dst_type_max=0):
    if scale_alg == 0:
        exponents = maxima.log2().floor() - math.floor(math.log2(greatest(kind)))
    else:
        exponents = (maxima / (dst_type_max or greatest(kind))).log2().ceil()
    return exponents.clamp(min=-127)


def paired(exponents):
    """Returns the E8M0 codes of blocks along the last dimension, as the card stores them."""
    return F.pad(exponents + 127, (0, exponents.size(-1) % 2)).byte().unflatten(-1, (-1, 2))


def mx_quantized(x, kind, dim=-1, round_mode="rint", **options):
    """Returns the quantized values in float64, and the stored scales."""
    dim %= x.dim()
    x = x.double().movedim(dim, -1)
    exponents = mx_exponents(block_maxima(x, 1, 32), kind, **options)
    values = nearest(x / spread(exponents.exp2(), x.shape, 32), kind, round_mode)
    return values.movedim(-1, dim), paired(exponents).movedim(-2, dim)


def assert_mx(results, x, kind, scale_dtype=torch.uint8, **options):
    values, scales = mx_quantized(x, kind, **options)
    assert results[1].dtype == scale_dtype
    assert torch.equal(results[1].view(torch.uint8), scales)
    assert torch.equal(decode(results[0], kind), values)


def assert_mx_near(results, x, kind, share=0.02):
    """Allows a few values to differ, for an `x` that the device computes in less precision."""
    values, scales = mx_quantized(x, kind)
    assert results[1].shape == scales.shape
    assert (results[1].view(torch.uint8) != scales).double().mean() <= share
    assert (decode(results[0], kind) != values).double().mean() <= share


def mx_operand(kind, *shape):
    """Returns codes, scales for blocks along the last dimension, and the values of both."""
    codes, values = random_codes(kind, *shape)
    exponents = torch.randint(-3, 3, (*shape[:-1], -(-shape[-1] // 32))).double()
    return codes, paired(exponents), values * spread(exponents.exp2(), shape, 32)
