// The loop behind every scan, which carries a state along one dimension.

#ifndef CARDLESS_OPS_ATEN_SCAN_LINES_H_
#define CARDLESS_OPS_ATEN_SCAN_LINES_H_

#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Describes the lines of a contiguous tensor that run along one dimension.
class Lines {
 public:
  Lines(Call call, Layout tensor, int64_t dim) {
    const int wrapped = call.WrapDim(dim, tensor.rank());
    const Shape sizes = tensor.rank() == 0 ? Shape{1} : tensor.sizes();
    outer_ = tensor.numel() == 0 ? 0 : sizes.First(wrapped).Product();
    length_ = sizes[wrapped];
    inner_ = sizes.From(wrapped + 1).Product();
  }

  int64_t count() const { return outer_ * inner_; }
  int64_t length() const { return length_; }
  // The distance between two elements of a line.
  int64_t inner() const { return inner_; }

  // Adjacent lines advance together, so that memory is read contiguously. This
  // calls `visit(offset, width)` for each band of them.
  static constexpr int64_t kBand = 256;
  void ForEachBand(Run run, auto visit) const {
    const int64_t bands = (inner_ + kBand - 1) / kBand;
    run.ForEach(outer_ * bands, length_ * std::min(inner_, kBand),
                [&](int64_t band) {
                  const int64_t first = band % bands * kBand;
                  visit(band / bands * length_ * inner_ + first,
                        std::min(inner_ - first, kBand));
                });
  }

  // Calls `advance(state, offset, position)` for the elements of each line in
  // order. `offset` counts from the start of the tensor, and `position` from
  // the start of the line.
  template <typename State>
  void Scan(Run run, State initial, auto advance) const {
    const int64_t length = length_;
    const int64_t inner = inner_;
    if (inner == 1) {
      return run.ForEach(outer_, length, [=](int64_t line) {
        State state = initial;
        for (int64_t i = 0; i < length; ++i)
          advance(state, line * length + i, i);
      });
    }
    ForEachBand(run, [=](int64_t offset, int64_t width) {
      State states[kBand];
      for (int64_t j = 0; j < width; ++j) states[j] = initial;
      for (int64_t i = 0; i < length; ++i, offset += inner) {
        for (int64_t j = 0; j < width; ++j) advance(states[j], offset + j, i);
      }
    });
  }

 private:
  int64_t outer_;
  int64_t length_;
  int64_t inner_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_SCAN_LINES_H_
