#ifndef CARDLESS_CORE_LAUNCH_MATRIX_PACKING_H_
#define CARDLESS_CORE_LAUNCH_MATRIX_PACKING_H_

#include <cstddef>
#include <cstdint>

#include "core/launch/matrix/matrix.h"
#include "core/launch/native.h"
#include "sim/bytes.h"

namespace cardless::launch {

// Packs blocks of A and B into the layout that the microkernels of a GemmConfig
// read. A slice of K is padded with zeros to whole steps.
class Packer {
 public:
  Packer(const NativeKernels& native, const GemmConfig& config)
      : native_(native),
        config_(config),
        word_bytes_(config.k_group * SizeOf(config.a)) {}

  int64_t word_bytes() const { return word_bytes_; }
  int64_t panel_columns() const { return config_.columns; }
  int64_t Steps(Range slice) const {
    return sim::CeilDiv(slice.count, config_.k_group);
  }
  int64_t RowBytes(Range slice) const { return Steps(slice) * word_bytes_; }
  int64_t PanelBytes(Range slice) const {
    return RowBytes(slice) * config_.columns;
  }

  // The microkernel for quads of bytes takes an unsigned A, so packing adds 128
  // to a signed one. The caller subtracts the excess from the result.
  bool AddsOffsetTo(const Matrix& a) const {
    return config_.a == kCardlessU8 && a.dtype == kCardlessI8;
  }

  // Writes rows of RowBytes() each.
  void PackA(std::byte* to, const Matrix& a, Range rows, Range slice) const;
  // Writes panels of PanelBytes() each.
  void PackB(std::byte* to, const Matrix& b, Range slice, Range columns) const;

 private:
  void GatherWords(std::byte* to, Dtype dtype, const Matrix& from, Range rows,
                   Range slice) const;
  void ClearUnusedLanes(std::byte* panel, Range slice, int64_t columns) const;
  void TransposeWords(std::byte* panel, const Matrix& b, Range slice,
                      Range columns) const;
  void CastAndInterleave(std::byte* panel, const Matrix& b, Range slice,
                         Range columns) const;
  Panels PanelsOfWords(std::byte* data) const {
    return {data, kCardlessI32, panel_columns(), panel_columns()};
  }

  const NativeKernels& native_;
  const GemmConfig config_;
  const int64_t word_bytes_;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_MATRIX_PACKING_H_
