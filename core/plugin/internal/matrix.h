// Helpers that describe parts of a kernel's tensors as matrices, for
// Run::Multiply().

#ifndef CARDLESS_CORE_PLUGIN_INTERNAL_MATRIX_H_
#define CARDLESS_CORE_PLUGIN_INTERNAL_MATRIX_H_

#include <cstdint>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/target.h"
#include "core/plugin/tensor.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns the matrix in the last two dimensions of `view` that starts `offset`
// elements after the view's first.
inline CardlessMatrix MatrixAt(Layout view, int64_t offset) {
  return {static_cast<char*>(view.abi()->data) + offset * SizeOf(view.dtype()),
          view.dtype(),
          view.size(-2),
          view.size(-1),
          view.stride(-2),
          view.stride(-1)};
}

// Returns a row-major matrix in scratch memory, whose rows are `pitch` elements
// apart.
template <typename T>
CardlessMatrix MatrixIn(T* data, int64_t rows, int64_t columns, int64_t pitch) {
  return {data, kDtypeOf<T>, rows, columns, pitch, 1};
}

inline CardlessMatrix Transposed(const CardlessMatrix& m) {
  return {m.data, m.dtype, m.columns, m.rows, m.column_stride, m.row_stride};
}

inline CardlessMatrix RowsOf(CardlessMatrix m, int64_t first, int64_t count) {
  m.data = static_cast<char*>(m.data) + first * m.row_stride * SizeOf(m.dtype);
  m.rows = count;
  return m;
}

inline CardlessMatrix ColumnsOf(const CardlessMatrix& m, int64_t first,
                                int64_t count) {
  return Transposed(RowsOf(Transposed(m), first, count));
}

// Counts the floating-point operations of one GEMM of the last two dimensions
// of `a` and `b`.
inline double GemmFlops(Layout a, Layout b) {
  return 2 * static_cast<double>(a.size(-2) * a.size(-1)) *
         static_cast<double>(b.size(-1));
}

// Calls `body(column, element)` for each element in a row of `m`, whose dtype
// has to be in `kSet`.
template <DtypeSet kSet = kFloats>
void ForEachInRow(const CardlessMatrix& m, int64_t row, auto body) {
  VisitDtype<kSet>(m.dtype, [&]<typename T>() {
    T* elements = static_cast<T*>(m.data) + row * m.row_stride;
    const int64_t count = m.columns;
    const int64_t stride = m.column_stride;
    if (stride == 1) {  // The compiler can vectorise this case.
      for (int64_t i = 0; i < count; ++i) body(i, elements[i]);
    } else {
      for (int64_t i = 0; i < count; ++i) body(i, elements[i * stride]);
    }
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_INTERNAL_MATRIX_H_
