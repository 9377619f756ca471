#include <cstdint>

#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Adds a range of the channels of `self` to one of `other`. The offsets and the
// length count blocks of 16 channels, as the card's 5-D format stores them. The
// last block is padded with zeros.
struct StrideAdd {
  static constexpr auto kOp = "npu::npu_stride_add";
  static constexpr auto kSignature =
      "(Tensor self, Tensor other, Scalar offset1, Scalar offset2, "
      "Scalar c1_len) -> Tensor";
  static constexpr auto kSizes = "resized(self, 1, c1_len * 16)";
  static constexpr int64_t kBlock = 16;

  static Tensor Plan(Call call, Tensor self, Tensor other, int64_t offset1,
                     int64_t offset2, int64_t c1_len) {
    AcceptDtypes(call, "self", self, kFloats);
    AcceptDtypes(call, "other", other, kFloats);
    AcceptRanks(call, "self", self, 2, kCardlessMaxRank);
    AcceptRank(call, "other", other, self.rank());
    Shape sizes = self.sizes();
    sizes[1] = other.size(1);
    AcceptShape(call, "other", other, sizes);

    const auto run_of = [&](Tensor x, const char* name, int64_t offset) {
      const int64_t blocks = (x.size(1) + kBlock - 1) / kBlock;
      AcceptRange(call, name, offset, 0, blocks - 1);
      AcceptRange(call, "c1_len", c1_len, 1, blocks - offset);
      if ((offset + c1_len) * kBlock <= x.size(1))
        return x.Narrow(1, offset * kBlock, c1_len * kBlock);
      // Negative padding removes channels.
      const Shape padding =
          Shape::Filled(2 * (x.rank() - 2), 0) +
          Shape{-offset * kBlock, (offset + c1_len) * kBlock - x.size(1)};
      return Invoke(call, "aten::constant_pad_nd", x, padding);
    };
    return Invoke(call, "aten::add.Tensor", run_of(self, "offset1", offset1),
                  run_of(other, "offset2", offset2));
  }
};

}  // namespace

CARDLESS_EXPORT(StrideAdd);

}  // namespace cardless
