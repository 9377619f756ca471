// Multiplies complex tensors, which no formula can take. Rotary embeddings are
// often written so.

#ifndef CARDLESS_OPS_ATEN_ARITHMETIC_COMPLEX_PRODUCT_H_
#define CARDLESS_OPS_ATEN_ARITHMETIC_COMPLEX_PRODUCT_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/plugin/kernel.h"
#include "ops/lib/common/memory_format.h"
#include "ops/lib/common/prefetch.h"
#include "ops/lib/common/vectors.h"
#include "ops/lib/indexing/nest.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline bool IsComplex(Value value) {
  return Contains(kComplexes, value.dtype());
}

// A factor along one line. A register holds real and imaginary parts in turn,
// and a real factor gets imaginary parts of 0, as on the CPU.
template <typename T>
struct ComplexFactor {
  static constexpr int kLanes = kLanesFor<T>;

  // `first` and `count` are measured in parts.
  Register<T> Load(int64_t first, int count = kLanes) const {
    if (is_complex && stride == 2) {
      PrefetchAhead(data + first);
      return LoadLanes(data + first, count);
    }
    if (!is_complex && stride == 1) {
      const Register<T> reals = LoadLanes(data + first / 2, count / 2);
      return [&]<size_t... kLane>(std::index_sequence<kLane...>) {
        return ShuffleLanes<(kLane % 2 == 0 ? kLane / 2 : kLanes)...>(
            reals, Register<T>{});
      }(std::make_index_sequence<kLanes>());
    }
    if (stride == 0) {
      return LaneIndices<BitsOf<T>>() % 2 == 0
                 ? data[0] - Register<T>{}
                 : (is_complex ? data[1] : 0) - Register<T>{};
    }
    Register<T> parts = {};
    for (int i = 0; i < count; i += 2) {
      const T* number = data + (first + i) / 2 * stride;
      parts[i] = number[0];
      if (is_complex) parts[i + 1] = number[1];
    }
    return parts;
  }

  const T* data;
  // The distance between two numbers, in parts.
  int64_t stride;
  bool is_complex;
};

template <typename Vector, size_t... kLane>
Vector MultiplyPairs(Vector a, Vector b, std::index_sequence<kLane...>) {
  const Vector straight = a * ShuffleLanes<(kLane & ~size_t{1})...>(b, b);
  const Vector crossed =
      ShuffleLanes<(kLane ^ 1)...>(a, a) * ShuffleLanes<(kLane | 1)...>(b, b);
  // With a subtraction in the even lanes, GCC would fuse in the multiplication.
  return straight + crossed * Vector{(kLane % 2 == 0 ? -1 : 1)...};
}

// The last dimension of `product` is contiguous, and the factors have its
// shape.
template <typename T>
void MultiplyComplex(Run run, View<const T> a, View<const T> b,
                     View<T> product) {
  const Nest<3> nest(product.sizes(),
                     {a.strides(), b.strides(), product.strides()});
  const auto factor = [&](View<const T> view, int which, int64_t offset) {
    const bool is_complex = Contains(kComplexes, view.dtype());
    const int parts = is_complex ? 2 : 1;
    return ComplexFactor<T>{view.data() + offset * parts,
                            nest.loop(0).strides[which] * parts, is_complex};
  };
  run.ForRanges(product.numel(), 2, [&](int64_t begin, int64_t end) {
    nest.ForEachLine(begin, end, [&](const auto& offsets, int64_t length) {
      const ComplexFactor<T> x = factor(a, 0, offsets[0]);
      const ComplexFactor<T> y = factor(b, 1, offsets[1]);
      T* to = product.data() + 2 * offsets[2];
      ForEachVector<kLanesFor<T>>(2 * length, [&](int64_t i, auto... count) {
        StoreLanes(to + i,
                   MultiplyPairs(x.Load(i, count...), y.Load(i, count...),
                                 std::make_index_sequence<kLanesFor<T>>()),
                   count...);
      });
      return true;
    });
  });
}

// At least one factor is complex. The rarer cases are left to the CPU.
inline Tensor ComplexProduct(Call call, Value self, Value other) {
  const Dtype dtype = IsComplex(self) ? self.dtype() : other.dtype();
  const Dtype part = dtype == kCardlessC64 ? kCardlessF32 : kCardlessF64;
  const auto prepare = [&](Value value) {
    if (value.is_number())
      return call.Cast(AsTensor(call, value.number()), part);
    const Tensor tensor = call.TensorOf(value);
    // A complex tensor of rank 0 may be a number on the host.
    if (IsComplex(value) ? tensor.dtype() != dtype || tensor.rank() == 0
                         : tensor.dtype() == kCardlessF64 &&
                               part != kCardlessF64 && tensor.rank() > 0)
      call.Decline("a factor is a complex scalar, or has another precision");
    return IsComplex(value) ? tensor : call.Cast(tensor, part);
  };
  const Tensor a = prepare(self);
  const Tensor b = prepare(other);
  const Shape sizes = BroadcastShape(a, b);
  const Tensor destination = call.Destination();
  if (destination && destination.dtype() != dtype)
    call.Decline("the destination has another dtype");
  const Tensor left = a.Expand(sizes);
  const Tensor right = b.Expand(sizes);
  const Shape order = MemoryOrder({left, right});
  const Shape dense = left.Arrange(order).sizes().ContiguousStrides();
  Shape strides = dense;
  for (int i = 0; i < order.size(); ++i)
    strides[static_cast<int>(order[i])] = dense[i];
  const Tensor result = call.Result(0, dtype, sizes, strides);
  if (result.numel() == 0) return result;
  call.Dispatch<kWideFloats>(part, [&]<typename T>() {
    Launch(
        call, [](Run run, auto... views) { MultiplyComplex<T>(run, views...); },
        Reads(left.Arrange(order)), Reads(right.Arrange(order)),
        Writes(result.Arrange(order)));
  });
  return result;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_ARITHMETIC_COMPLEX_PRODUCT_H_
