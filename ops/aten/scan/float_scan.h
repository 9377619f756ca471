// Scans several lines of fp32, fp16 or bf16 at once, one in each SIMD lane.

#ifndef CARDLESS_OPS_ATEN_SCAN_FLOAT_SCAN_H_
#define CARDLESS_OPS_ATEN_SCAN_FLOAT_SCAN_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/plugin/kernel.h"
#include "ops/aten/scan/lines.h"
#include "ops/lib/common/tiles.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The running results of a vector of lines. They are doubles, as in the scalar
// loop, and so take two registers.
template <typename Operation>
class RunningLanes {
 public:
  Register<float> Advance(Register<float> elements) {
    return [&]<size_t... kLane>(std::index_sequence<kLane...>) {
      constexpr size_t kHalf = sizeof...(kLane);
      low_ = Operation::Combine(low_, Register<double>{elements[kLane]...});
      high_ = Operation::Combine(high_,
                                 Register<double>{elements[kHalf + kLane]...});
      const auto low = __builtin_convertvector(low_, HalfRegister);
      const auto high = __builtin_convertvector(high_, HalfRegister);
      return Register<float>{low[kLane]..., high[kLane]...};
    }(std::make_index_sequence<kLanesFor<double>>());
  }

 private:
  using HalfRegister [[gnu::vector_size(CARDLESS_REGISTER_BYTES / 2)]] = float;

  Register<double> low_ = Register<double>{} + Operation::kIdentity;
  Register<double> high_ = low_;
};

// `from` and `to` may be the same.
template <typename Operation, typename T>
void ScanFloats(Run run, const Lines& lines, const T* from, T* to) {
  constexpr int kLanes = kLanesFor<T>;
  const int64_t length = lines.length();
  const int64_t inner = lines.inner();
  if (inner > 1) {
    return lines.ForEachBand(run, [=](int64_t offset, int64_t width) {
      RunningLanes<Operation> states[Lines::kBand / kLanes];
      for (int64_t i = 0; i < length; ++i, offset += inner) {
        ForEachVector<kLanes>(width, [&](int64_t j, auto... count) {
          const auto elements = LoadLanes(from + offset + j, count...);
          StoreLanes(to + offset + j, states[j / kLanes].Advance(elements),
                     count...);
        });
      }
    });
  }
  const int64_t bundles = (lines.count() + kLanes - 1) / kLanes;
  run.ForEach(bundles, kLanes * length, [=](int64_t bundle) {
    constexpr int64_t kPiece = 128;
    const int64_t first = bundle * kLanes;
    const int64_t rows = std::min<int64_t>(kLanes, lines.count() - first);
    RunningLanes<Operation> state;
    Register<float> columns[kPiece];
    for (int64_t start = 0; start < length; start += kPiece) {
      const int64_t offset = first * length + start;
      const int64_t count = std::min(kPiece, length - start);
      RowBundle<const T>{from + offset, length, rows}.Load(columns, count);
      for (int64_t i = 0; i < count; ++i)
        columns[i] = state.Advance(columns[i]);
      RowBundle<T>{to + offset, length, rows}.Store(columns, count);
    }
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_SCAN_FLOAT_SCAN_H_
