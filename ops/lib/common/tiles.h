// Transposes a few rows into an array of vectors, and back. Work that depends
// on an element's neighbors in its row can then be vectorized across the rows.

#ifndef CARDLESS_OPS_LIB_COMMON_TILES_H_
#define CARDLESS_OPS_LIB_COMMON_TILES_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "ops/lib/common/vectors.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

// Transposes a square of vectors in memory. `from` and `to` may be the same.
template <typename Vector>
void TransposeTile(const Vector* from, Vector* to) {
  Vector tile[kLanesIn<Vector>];
#pragma GCC unroll 16
  for (size_t i = 0; i < kLanesIn<Vector>; ++i) tile[i] = from[i];
  TransposeSquare(tile);
#pragma GCC unroll 16
  for (size_t i = 0; i < kLanesIn<Vector>; ++i) to[i] = tile[i];
}

// At most one vector's worth of rows, which are `stride` elements apart.
template <typename T>
struct RowBundle {
  using Vector = RegisterFor<std::remove_const_t<T>>;
  static constexpr int kLanes = kLanesIn<Vector>;

  // Sets `columns[i]` to element i of every row, for each i below `length`. The
  // array has room for at least kLanes columns. Lanes that have no row repeat
  // the last one.
  [[gnu::noinline]] void Load(Vector* columns, int64_t length) const {
    CoverWithVectors<kLanes>(length, [&](int64_t first, auto... count) {
      Vector tile[kLanes];
      const T* row = data + first;
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        tile[i] = LoadLanes(row, count...);
        row += i + 1 < rows ? stride : 0;
      }
      TransposeSquare(tile);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) columns[first + i] = tile[i];
    });
  }

  // This is the inverse of Load().
  [[gnu::noinline]] void Store(const Vector* columns, int64_t length) const {
    CoverWithVectors<kLanes>(
        length, [*this, columns](int64_t first, auto... count) {
          Vector tile[kLanes];
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i) tile[i] = columns[first + i];
          TransposeSquare(tile);
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i) {
            if (i < rows)
              StoreLanes(data + i * stride + first, tile[i], count...);
          }
        });
  }

  T* data;
  int64_t stride;
  int64_t rows;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_TILES_H_
