#ifndef CARDLESS_OPS_RANDOM_DRAW_H_
#define CARDLESS_OPS_RANDOM_DRAW_H_

#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// From 0 up to, but not including, 1.
inline double UnitInterval(uint64_t bits) {
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

// Fills `self` with `sample.operator()<T>(bits)`. An element's 64 bits follow
// from its index, and so not from the layout or the threads.
template <DtypeSet kAccepted>
Tensor Draw(Call call, Tensor self, auto sample) {
  for (int dim = 0; dim < self.rank(); ++dim) {
    call.Check(self.stride(dim) != 0 || self.size(dim) <= 1,
               "more than one element of the written-to tensor refers to a "
               "single memory location");
  }
  const Tensor flat = self.is_contiguous()
                          ? call.Flatten(self)
                          : call.Temporary(self.dtype(), {self.numel()});
  call.Dispatch<kAccepted>(self.dtype(), [&]<typename T>() {
    const auto kernel = [sample](Run run, View<T> values) {
      run.ForRanges(values.size(0), 16, [&](int64_t begin, int64_t end) {
        constexpr int64_t kChunk = 256;
        uint32_t words[2 * kChunk];
        for (int64_t first = begin; first < end; first += kChunk) {
          const int64_t count = end - first < kChunk ? end - first : kChunk;
          run.RandomBits(2 * first, 2 * count, words);
          for (int64_t i = 0; i < count; ++i) {
            const uint64_t bits =
                uint64_t{words[2 * i]} << 32 | words[2 * i + 1];
            values.data()[first + i] =
                CastElement<T>(sample.template operator()<T>(bits));
          }
        }
      });
    };
    Launch<Needs::kRandomBits>(call, kernel, Writes(flat));
  });
  return self.is_contiguous()
             ? self
             : call.Copy(self, flat.Strided(self.sizes(),
                                            self.sizes().ContiguousStrides()));
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_RANDOM_DRAW_H_
