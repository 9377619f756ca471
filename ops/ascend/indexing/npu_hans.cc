// Splits floats into their top bytes, which hold the exponents, and the rest.
//
// The card compresses the top bytes into `fixed`, and spills into `var`. The
// two have room for the worst case and only the decoder reads them, so cardless
// stores the bytes as they are.

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

constexpr int64_t kByteValues = 256;

int64_t BytesOf(Layout tensor) {
  return tensor.numel() * SizeOf(tensor.dtype());
}

void AcceptPackedFloats(Call call, const char* name, Tensor values,
                        Tensor mantissa, Tensor fixed, Tensor var, Tensor pdf) {
  AcceptDtypes(call, name, values, kHalves | 1 << kCardlessF32);
  AcceptDtypes(call, "pdf", pdf, kIntIndex);
  call.Check(pdf.numel() == kByteValues, "`pdf` has ", pdf.numel(),
             " elements, but needs ", kByteValues);
  const int64_t count = values.numel();
  call.Check(BytesOf(mantissa) == BytesOf(values) - count, "`mantissa` has ",
             BytesOf(mantissa), " bytes, but needs ", BytesOf(values) - count);
  call.Check(BytesOf(fixed) + BytesOf(var) >= count,
             "`fixed` and `var` together need at least ", count, " bytes");
  for (const Tensor part : {mantissa, fixed, var, pdf}) {
    call.Check(part.is_contiguous(),
               "`mantissa`, `fixed`, `var` and `pdf` have to be contiguous");
  }
}

// Calls `move(byte, stored)` on each byte of `values` and its place.
template <typename Byte, typename Stored>
void PairBytes(Run run, View<Byte> values, View<Stored> mantissa,
               View<Stored> fixed, View<Stored> var, auto move) {
  const int64_t room = BytesOf(fixed);
  const auto pair = [&]<int kRest>() {
    run.ForRanges(values.numel(), 1, [&](int64_t begin, int64_t end) {
      Byte* const __restrict bytes = values.data();
      Stored* const __restrict low = mantissa.data();
      Stored* const __restrict near = fixed.data();
      Stored* const __restrict far = var.data();
      for (int64_t i = begin; i < end; ++i) {
        for (int j = 0; j < kRest; ++j)
          move(bytes[i * (kRest + 1) + j], low[i * kRest + j]);
      }
      const int64_t middle = std::clamp(room, begin, end);
      for (int64_t i = begin; i < middle; ++i)
        move(bytes[i * (kRest + 1) + kRest], near[i]);
      for (int64_t i = middle; i < end; ++i)
        move(bytes[i * (kRest + 1) + kRest], far[i - room]);
    });
  };
  if (values.dtype() == kCardlessF32) return pair.template operator()<3>();
  pair.template operator()<1>();
}

// `reshuff` only concerns how the card lays out the compressed bytes.
struct HansEncode {
  static constexpr auto kOp = "npu::npu_hans_encode.out";
  static constexpr auto kSignature =
      "(Tensor input, bool statistic=False, bool reshuff=False, *, "
      "Tensor(a!) pdf, Tensor(b!) mantissa, Tensor(c!) fixed, Tensor(d!) var) "
      "-> (Tensor(a!), Tensor(b!), Tensor(c!), Tensor(d!))";
  static constexpr auto kSizes = "pdf, mantissa, fixed, var";
  static constexpr bool kOnlyMoves = true;

  static std::array<Tensor, 4> Plan(Call call, Tensor input, bool statistic,
                                    bool /*reshuff*/) {
    std::array<Tensor, 4> out;
    for (int i = 0; i < 4; ++i) out[i] = call.Destination(i);
    const auto [pdf, mantissa, fixed, var] = out;
    AcceptPackedFloats(call, "input", input, mantissa, fixed, var, pdf);
    call.CheckApart();
    const auto kernel = [=](Run run, View<const uint8_t> input,
                            View<int32_t> pdf, View<uint8_t> mantissa,
                            View<uint8_t> fixed, View<uint8_t> var) {
      PairBytes(run, input, mantissa, fixed, var,
                [](uint8_t byte, uint8_t& stored) { stored = byte; });
      if (!statistic) return;
      int32_t counts[kByteValues] = {};
      const int size = SizeOf(input.dtype());
      for (int64_t i = size - 1, end = BytesOf(input); i < end; i += size)
        ++counts[input.data()[i]];
      std::ranges::copy(counts, pdf.data());
    };
    Launch(call, kernel, Reads(call.Flatten(input)), Updates(pdf),
           Writes(mantissa), Updates(fixed), Updates(var));
    return out;
  }
};

struct HansDecode {
  static constexpr auto kOp = "npu::npu_hans_decode.out";
  static constexpr auto kSignature =
      "(Tensor mantissa, Tensor fixed, Tensor var, Tensor pdf, "
      "bool reshuff=False, *, Tensor(a!) out) -> Tensor(a!)";
  static constexpr auto kSizes = "out";
  static constexpr bool kOnlyMoves = true;

  static Tensor Plan(Call call, Tensor mantissa, Tensor fixed, Tensor var,
                     Tensor pdf, bool /*reshuff*/) {
    const Tensor out = call.Destination();
    AcceptPackedFloats(call, "out", out, mantissa, fixed, var, pdf);
    call.CheckApart();
    const auto kernel = [](Run run, View<uint8_t> out,
                           View<const uint8_t> mantissa,
                           View<const uint8_t> fixed, View<const uint8_t> var) {
      PairBytes(run, out, mantissa, fixed, var,
                [](uint8_t& byte, uint8_t stored) { byte = stored; });
    };
    const Tensor values =
        out.is_contiguous() ? out : call.Temporary(out.dtype(), out.sizes());
    Launch(call, kernel, Writes(values), Reads(mantissa), Reads(fixed),
           Reads(var));
    return out.is_contiguous() ? out : call.Copy(out, values);
  }
};

}  // namespace

CARDLESS_EXPORT(HansEncode, HansDecode);

}  // namespace cardless
