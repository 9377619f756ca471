// Operators that use what a plugin can declare beyond its schema.

#include <cstdint>

#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"

namespace cardless {

struct Line : OnFloats<3> {
  static constexpr auto kOp = "declared::line";
  static constexpr auto kSignature =
      "(Tensor x, Tensor slope, float offset=0.5) -> Tensor";
  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(double, offset);
    CARDLESS_ARGUMENT(Tensor, slope);
    CARDLESS_ARGUMENT(Tensor, x);
  };
  static auto Apply(auto x, auto slope, auto offset) {
    return x * x * slope + offset;
  }
  static Tensor Plan(Call call, const Arguments& in) {
    return Map<Line>(call, {in.x, in.slope, in.offset},
                     call.Result(0, in.x.dtype(), in.x.sizes()));
  }
};

struct Upload {
  static constexpr auto kOp = "declared::upload";
  static constexpr auto kSignature =
      "(Tensor x, Tensor counts, Tensor? lengths=None) -> Tensor";
  static constexpr auto kHostArguments = "counts";
  static Tensor Plan(Call call, Tensor x, Tensor counts, Tensor) {
    return call.Copy(call.Result(0, x.dtype(), counts.sizes()), counts);
  }
};

// Reverses a vector of any dtype, byte by byte.
struct Reverse {
  static constexpr auto kOp = "declared::reverse";
  static constexpr auto kSignature = "(Tensor x) -> Tensor";
  static constexpr auto kStorageDtypes = kFloat8s | kInt4s | kComplexes;
  static Tensor Plan(Call call, Tensor x) {
    x = call.Flatten(x);
    const Tensor result = call.Result(0, x.dtype(), x.sizes());
    const auto kernel = [](Run, View<uint8_t> out, View<const uint8_t> in) {
      const int64_t size = SizeOf(in.dtype());
      for (int64_t i = 0; i < in.numel() * size; ++i)
        out.data()[(in.numel() - 1 - i / size) * size + i % size] =
            in.data()[i];
    };
    Launch(call, kernel, Writes(result), Reads(x));
    return result;
  }
};

struct Twice : OnFloats<1> {
  static constexpr auto kOp = "declared::twice";
  static constexpr auto kSignature = "(Tensor x, bool casts) -> Tensor";
  static constexpr auto kStorageDtypes = kFloat8s;
  static auto Apply(auto x) { return x + x; }
  static Tensor Plan(Call call, Tensor x, bool casts) {
    return Map<Twice>(call, {casts ? call.Cast(x, kCardlessF32) : x},
                      call.Result(0, kCardlessF32, x.sizes()));
  }
};

CARDLESS_EXPORT(Line, Upload, Reverse, Twice);

}  // namespace cardless
