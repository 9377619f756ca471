// The kernel that multiplies matrices of codes. It decodes a panel of the
// weight at a time, with the scales of its blocks, and gives that to the matrix
// engine while it is in the cache. The weights of empty groups are never read.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_SCALED_GEMM_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_SCALED_GEMM_H_

#include <algorithm>
#include <cstdint>

#include "core/plugin/internal/matrix.h"
#include "ops/ascend/quantization/blocks.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Describes either factor of a GEMM as lines of K values: the rows of the left
// one, or the columns of the right one.
struct FactorFormat {
  ElementType element;
  int64_t lines;
  int64_t depth;
  // If this is false, the codes are stored as [..., K, lines].
  bool has_contiguous_lines;
  int64_t lines_per_block = 1;
  int64_t depth_per_block = 1;
  int pack = 1;  // See FirstBlockOf().
};

// A kernel's view of a factor. `scales` is absent, or [..., blocks of lines,
// blocks of K] with the same leading dimensions as `codes`.
class FactorView {
 public:
  FactorView(const FactorFormat& format, View<const uint8_t> codes,
             View<const float> scales)
      : format_(format),
        decoder_(format.element),
        codes_(codes),
        scales_(scales) {}

  // Returns `count` lines of a matrix, cut to the span `depth` of K. The values
  // are written to `scratch`, unless they are float32 already.
  CardlessMatrix Read(Run run, float* scratch, int64_t matrix, int64_t first,
                      int64_t count, const GroupSpan& depth) const {
    const int64_t offset = OffsetOf(codes_, matrix);
    if (format_.element == elements::kFloat32)
      return ColumnsOf(RowsOf(MatrixAt(codes_, offset), first, count),
                       depth.begin, depth.size());

    const int bytes = SizeOf(codes_.dtype());
    const uint8_t* const codes = codes_.data() + offset * bytes;
    const int64_t pitch = codes_.stride(-2) * bytes;
    const float* const scales =
        !scales_
            ? nullptr
            : scales_.data() + OffsetOf(scales_, matrix) +
                  FirstBlockOf(depth, format_.depth_per_block, format_.pack) *
                      scales_.stride(-1);
    // `start` indexes the codes, and `phase` the values that the scales cover.
    struct Axis {
      int64_t start, phase, length, block, stride;
    };
    const Axis lines = {first, first, count, format_.lines_per_block,
                        scales ? scales_.stride(-2) : 0};
    const Axis k = {depth.begin, 0, depth.size(), format_.depth_per_block,
                    scales ? scales_.stride(-1) : 0};
    const Axis outer = format_.has_contiguous_lines ? lines : k;
    const Axis inner = format_.has_contiguous_lines ? k : lines;
    run.ForEach(outer.length, inner.length, [&](int64_t i) {
      float* const row = scratch + i * inner.length;
      decoder_.Decode(row, codes + (outer.start + i) * pitch, inner.start,
                      inner.length);
      if (scales == nullptr) return;
      ScaleLine(row, inner.length,
                {scales + (outer.phase + i) / outer.block * outer.stride,
                 inner.stride},
                inner.phase, inner.block,
                [](auto value, auto scale) { return value * scale; });
    });
    const CardlessMatrix values =
        MatrixIn(scratch, outer.length, inner.length, inner.length);
    return format_.has_contiguous_lines ? values : Transposed(values);
  }

  const FactorFormat& format() const { return format_; }

 private:
  static int64_t OffsetOf(Layout matrices, int64_t index) {
    int64_t offset = 0;
    for (int dim = matrices.rank() - 3; dim >= 0; --dim) {
      offset += index % matrices.size(dim) * matrices.stride(dim);
      index /= matrices.size(dim);
    }
    return offset;
  }

  FactorFormat format_;
  Decoder decoder_;
  View<const uint8_t> codes_;
  View<const float> scales_;
};

// Writes the contiguous `sums`. Without `spans`, each has a matrix of `x` and
// of `weight`. Otherwise the groups cut K, and each has a matrix of sums, or
// they cut the rows of `x`, and each has a matrix of `weight`.
inline void MultiplyCodes(Run run, View<float> sums, const FactorView& x,
                          const FactorView& weight, GroupSpans spans,
                          bool cuts_depth) {
  if (sums.numel() == 0) return;
  const int64_t rows = sums.size(-2);
  const int64_t columns = sums.size(-1);
  const GroupSpan all_depth = {0, 0, x.format().depth};
  if (spans || all_depth.size() == 0)
    std::fill_n(sums.data(), sums.numel(), 0.F);
  auto* const x_scratch = run.Scratch<float>(rows * all_depth.size() + 1);

  const auto multiply = [&](float* to, int64_t x_matrix, int64_t weight_matrix,
                            const GroupSpan& lines, const GroupSpan& depth) {
    if (lines.size() == 0 || depth.size() == 0) return;
    const CardlessMatrix a =
        x.Read(run, x_scratch, x_matrix, lines.begin, lines.size(), depth);
    const CardlessMatrix c = MatrixIn(to, lines.size(), columns, columns);
    // A wide panel spreads the cost of reading many rows of `x`.
    const int64_t width = lines.size() > 32                      ? 256
                          : weight.format().has_contiguous_lines ? 32
                                                                 : 128;
    run.ForRanges(
        BlockCount(columns, width), width * depth.size(),
        [&](int64_t begin, int64_t end) {
          auto* const panel =
              run.Scratch<float>(std::min(width, columns) * depth.size());
          for (int64_t i = begin; i < end; ++i) {
            const int64_t count = std::min(width, columns - i * width);
            run.Multiply(ColumnsOf(c, i * width, count), a,
                         Transposed(weight.Read(run, panel, weight_matrix,
                                                i * width, count, depth)),
                         /*accumulate=*/false);
          }
        });
  };
  if (!spans) {
    for (int64_t i = 0; i < sums.numel() / (rows * columns); ++i)
      multiply(sums.data() + i * rows * columns, i, i, {0, 0, rows}, all_depth);
    return;
  }
  for (const GroupSpan& span : spans) {
    if (cuts_depth) {
      multiply(sums.data() + span.group * rows * columns, 0, 0, {0, 0, rows},
               span);
    } else {
      multiply(sums.data() + span.begin * columns, 0, span.group, span,
               all_depth);
    }
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_SCALED_GEMM_H_
