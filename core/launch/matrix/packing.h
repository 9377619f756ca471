#ifndef CARDLESS_CORE_LAUNCH_MATRIX_PACKING_H_
#define CARDLESS_CORE_LAUNCH_MATRIX_PACKING_H_

#include <cstddef>
#include <cstdint>

#include "core/launch/matrix/matrix.h"
#include "core/launch/native.h"
#include "jit/gemm_emitter.h"
#include "sim/bytes.h"

namespace cardless::launch {

// Lays blocks of the factors out as a microkernel reads them. A slice of the
// depth is padded with zeros to whole steps.
class Packer {
 public:
  Packer(const NativeKernels& native, CardlessIsa isa,
         const jit::GemmTile& kind);

  int64_t word_bytes() const { return word_bytes_; }
  int64_t panel_columns() const { return panel_columns_; }
  int64_t Steps(Range slice) const {
    return sim::CeilDiv(slice.count, values_per_step_);
  }
  int64_t RowBytes(Range slice) const { return Steps(slice) * word_bytes_; }
  int64_t PanelBytes(Range slice) const {
    return RowBytes(slice) * panel_columns_;
  }

  // VNNI takes A unsigned, so 128 is added to a signed one.
  bool AddsOffsetTo(const Matrix& a) const {
    return a_ == kCardlessU8 && a.dtype == kCardlessI8;
  }

  // Rows of RowBytes() each.
  void PackA(std::byte* to, const Matrix& a, Range rows, Range slice) const;
  // Panels of PanelBytes() each.
  void PackB(std::byte* to, const Matrix& b, Range slice, Range columns) const;

 private:
  void GatherWords(std::byte* to, Dtype dtype, const Matrix& from, Range rows,
                   Range slice) const;
  void PackPanelOfWords(std::byte* to, const Matrix& b, Range slice,
                        Range columns) const;

  const NativeKernels& native_;
  Dtype a_;
  Dtype b_;
  int64_t values_per_step_;
  int64_t word_bytes_;
  int64_t panel_columns_;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_MATRIX_PACKING_H_
