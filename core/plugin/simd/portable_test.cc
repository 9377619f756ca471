// Builds formulas on the portable base alone, as an architecture without a
// folder of its own would, and compares their results with the C library's.

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

// Any assembly in the headers below is now a compile error.
#pragma GCC poison asm __asm __asm__
#define CARDLESS_PORTABLE

#include "core/plugin/internal/formula.h"
#include "core/plugin/math.h"

namespace cardless {
namespace {

static_assert(std::is_same_v<NativeInstructions, PortableInstructions>);

template <typename Lambda>
struct Function {
  template <typename V>
  static V Evaluate(V x) {
    return Lambda()(x);
  }
};

// Runs the formula's precompiled loop, as the host would.
template <typename T, typename Lambda>
std::vector<T> Compute(Lambda, std::vector<T> values) {
  const size_t count = values.size();
  values.resize(count + kCardlessVectorBytes);
  const CardlessFormula& formula =
      Formula<Function<Lambda>, 1, kWideFloats>::kAbi;
  const CardlessLanes lanes = {reinterpret_cast<char*>(values.data()), 0, -1};
  const CardlessLanes operands[] = {lanes, lanes};
  const size_t vectors = count * sizeof(T) / kCardlessVectorBytes + 1;
  (sizeof(T) == 4 ? formula.f32 : formula.f64)(
      operands, 1, static_cast<int64_t>(vectors * kCardlessVectorBytes));
  values.resize(count);
  return values;
}

template <typename T>
class PortableTest : public testing::Test {
 protected:
  using Real = std::numeric_limits<T>;

  // Expects a relative error of at most `epsilons`. With 0, even the sign of a
  // zero has to match.
  static void ExpectMatch(auto formula, auto reference, int epsilons) {
    std::vector<T> inputs = {0, -T{0}, Real::infinity(), -Real::infinity(),
                             Real::quiet_NaN()};
    for (int i = -400; i <= 400; ++i) inputs.push_back(static_cast<T>(i) / 16);
    const std::vector<T> outputs = Compute(formula, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      SCOPED_TRACE(inputs[i]);
      const T expected = reference(inputs[i]);
      if (std::isnan(expected)) {
        ASSERT_TRUE(std::isnan(outputs[i]));
      } else if (epsilons == 0 || std::isinf(expected)) {
        ASSERT_EQ(std::bit_cast<BitsOf<T>>(outputs[i]),
                  std::bit_cast<BitsOf<T>>(expected));
      } else {
        ASSERT_NEAR(outputs[i], expected,
                    epsilons * Real::epsilon() * std::abs(expected));
      }
    }
  }
};

using FloatTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(PortableTest, FloatTypes);

TYPED_TEST(PortableTest, TheInstructionsAreExact) {
  using T = TypeParam;
  this->ExpectMatch([](auto x) { return Sqrt(x); },
                    [](T x) { return std::sqrt(x); }, 0);
  this->ExpectMatch([](auto x) { return Round<kCardlessToEven>(x); },
                    [](T x) { return std::nearbyint(x); }, 0);
  this->ExpectMatch([](auto x) { return Round<kCardlessDown>(x); },
                    [](T x) { return std::floor(x); }, 0);
  this->ExpectMatch([](auto x) { return Round<kCardlessUp>(x); },
                    [](T x) { return std::ceil(x); }, 0);
  this->ExpectMatch([](auto x) { return Round<kCardlessToZero>(x); },
                    [](T x) { return std::trunc(x); }, 0);
  // These inputs need no rounding, so it does not matter whether Fma is fused.
  this->ExpectMatch([](auto x) { return Fma(x, x + 1, 3); },
                    [](T x) { return std::fma(x, x + 1, T{3}); }, 0);
}

TYPED_TEST(PortableTest, TheMathsIsAccurate) {
  using T = TypeParam;
  this->ExpectMatch([](auto x) { return Exp(x); },
                    [](T x) { return std::exp(x); }, 4);
  this->ExpectMatch([](auto x) { return Expm1(x); },
                    [](T x) { return std::expm1(x); }, 4);
  this->ExpectMatch([](auto x) { return Log(x); },
                    [](T x) { return std::log(x); }, 4);
  this->ExpectMatch([](auto x) { return Log1p(x); },
                    [](T x) { return std::log1p(x); }, 4);
  this->ExpectMatch([](auto x) { return Tanh(x); },
                    [](T x) { return std::tanh(x); }, 4);
}

}  // namespace
}  // namespace cardless
