#include "core/triton/functions.h"

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <type_traits>

#include "core/plugin/math.h"
#include "core/triton/function_code.h"

namespace cardless::triton {
namespace {

constexpr Role kTest = Role::kTest;
constexpr Role kCombiner = Role::kCombiner;

template <typename T>
constexpr int kWidth = 8 * sizeof(T);

template <typename T>
std::make_unsigned_t<T> Unsigned(T value) {
  return value;
}

template <typename V>
auto IsBelow(V a, V b) {
  return (a ^ Lowest<V>()) < (b ^ Lowest<V>());
}

// Division by zero is undefined in Triton. It must not trap, since masked lanes
// often do it.
template <typename T>
T Quotient(T a, T b) {
  if constexpr (sizeof(T) == 4) {
    // A double holds the quotient exactly, and lets the compiler vectorise.
    const double quotient = static_cast<double>(a) / (b == 0 ? 1 : b);
    return static_cast<T>(quotient < 0x1p31 ? quotient : -0x1p31);
  } else {
    return b == 0 ? a : b == -1 ? 0 - Unsigned(a) : a / b;
  }
}

template <typename T>
T MultiplyHigh(T a, T b) {
  using Wide = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;
  return static_cast<T>(Wide{Unsigned(a)} * Unsigned(b) >> kWidth<T>);
}

template <typename V>
V Exp2(V x) {
  using math_internal::Pow2;
  // Beyond this magnitude the result is 0 or infinite.
  constexpr double kLimit = math_internal::Format<V>::kDouble ? 1100 : 160;
  x = Max(-kLimit, Min(kLimit, x));
  const V n = Round<kCardlessToEven>(x);
  const V power = math_internal::Horner<0, math_internal::Format<V>::kExpDegree,
                                        math_internal::ExpTerm>(
      (x - n) * std::numbers::ln2);
  // The scale is applied in two steps, so that the result can be denormal.
  const V half = Round<kCardlessDown>(n * 0.5);
  return power * Pow2(half) * Pow2(n - half);
}

template <typename Backend>
Lanes<Backend, float> AsFloats(Lanes<Backend, int32_t> bits) {
  return Lanes<Backend, float>::FromBits(bits);
}

// Rounds a float to the nearest float8 of `kMantissa` bits, and returns its
// bits. As in Triton, a value that is too large becomes the greatest finite
// one.
template <int kMantissa, int kBias, int kGreatest, typename V>
V EncodeFloat8(V word) {
  constexpr int kDropped = 23 - kMantissa;
  constexpr float kLeastNormal = 1.0F / (1 << (kBias - 1));
  constexpr float kDenormalUnit = kLeastNormal * (1 << kDropped);
  const auto magnitude = Abs(AsFloats(word));
  const V bits = Min(magnitude, kGreatest).ToBits();
  const V odd = bits.template With<kCardlessShiftRight, kDropped>() & 1;
  const V normal =
      (bits + odd + ((1 << (kDropped - 1)) - 1 - ((127 - kBias) << 23)))
          .template With<kCardlessShiftRight, kDropped>();
  // The addition rounds a denormal, and leaves it in the low bits.
  const V denormal = (magnitude + kDenormalUnit).ToBits() & 0x7f;
  const V code =
      Select(magnitude == magnitude,
             Select(magnitude < kLeastNormal, denormal, normal), 0x7f);
  return code | (word.template With<kCardlessShiftRight, 24>() & 0x80);
}

template <typename V>
V DecodeE4M3(V code) {
  const V low = code & 0x7f;
  const auto magnitude =
      AsFloats(low.template With<kCardlessShiftLeft, 20>()) * 0x1p120;
  return Select(low == 0x7f, V(0x7fc00000), magnitude.ToBits()) |
         (code & 0x80).template With<kCardlessShiftLeft, 24>();
}

// The table is a constant, because a static initialiser of this file would also
// run on a CPU that lacks this ISA. A function of libdevice has its name here.
constexpr Function kFunctions[] = {
    Define<1, kAnyDtype>("identity", [](auto a) { return a; }),
    Define<3, kAnyDtype>("select",
                         [](auto condition, auto a, auto b) {
                           return Select(condition == 0, b, a);
                         }),
    Define<2, kAnyDtype, kCombiner>("add",
                                    [](auto a, auto b) { return a + b; }),
    Define<2, kAnyDtype>("sub", [](auto a, auto b) { return a - b; }),
    Define<2, kAnyDtype, kCombiner>("mul",
                                    [](auto a, auto b) { return a * b; }),
    Define<3, kAnyDtype>("fma",
                         [](auto a, auto b, auto c) { return Fma(a, b, c); }),
    Define<1, kAnyDtype>("neg", [](auto a) { return -a; }),
    Define<1, kAnyDtype>("abs", [](auto a) { return Abs(a); }),
    Define<2, kAnyDtype, kCombiner>(
        "min", [](auto a, auto b) { return Minimum(a, b); }),
    Define<2, kAnyDtype, kCombiner>(
        "max", [](auto a, auto b) { return Maximum(a, b); }),
    Define<2, kAnyDtype, kTest>("eq", [](auto a, auto b) { return a == b; }),
    Define<2, kAnyDtype, kTest>("ne", [](auto a, auto b) { return a != b; }),
    Define<2, kAnyDtype, kTest>("lt", [](auto a, auto b) { return a < b; }),
    Define<2, kAnyDtype, kTest>("le", [](auto a, auto b) { return a <= b; }),

    // Integers. A name that ends in "u" takes its inputs as unsigned.
    Define<2, kIntegers, kCombiner>("and",
                                    [](auto a, auto b) { return a & b; }),
    Define<2, kIntegers, kCombiner>("or", [](auto a, auto b) { return a | b; }),
    Define<2, kIntegers, kCombiner>("xor",
                                    [](auto a, auto b) { return a ^ b; }),
    Define<2, kIntegers, kTest>("ltu",
                                [](auto a, auto b) { return IsBelow(a, b); }),
    Define<2, kIntegers, kTest>("leu",
                                [](auto a, auto b) { return ~IsBelow(b, a); }),
    Define<2, kIntegers>(
        "minu", [](auto a, auto b) { return Select(IsBelow(a, b), a, b); }),
    Define<2, kIntegers>(
        "maxu", [](auto a, auto b) { return Select(IsBelow(a, b), b, a); }),
    DefineEach<kIntegers>("quotient",
                          [](auto a, auto b) { return Quotient(a, b); }),
    DefineEach<kIntegers>("rem",
                          [](auto a, auto b) {
                            return Unsigned(a) - Unsigned(Quotient(a, b)) * b;
                          }),
    DefineEach<kIntegers>(
        "quotientu",
        [](auto a, auto b) { return b == 0 ? 0 : Unsigned(a) / Unsigned(b); }),
    DefineEach<kIntegers>(
        "remu",
        [](auto a, auto b) { return b == 0 ? 0 : Unsigned(a) % Unsigned(b); }),
    DefineEach<kIntegers>("shl",
                          []<typename T>(T a, T b) {
                            return Unsigned(b) < kWidth<T> ? Unsigned(a) << b
                                                           : 0;
                          }),
    DefineEach<kIntegers>("shr",
                          []<typename T>(T a, T b) {
                            return a >>
                                   (Unsigned(b) < kWidth<T> ? b
                                                            : kWidth<T> - 1);
                          }),
    DefineEach<kIntegers>("shru",
                          []<typename T>(T a, T b) {
                            return Unsigned(b) < kWidth<T> ? Unsigned(a) >> b
                                                           : 0;
                          }),
    DefineEach<kIntegers>("umulhi",
                          [](auto a, auto b) { return MultiplyHigh(a, b); }),
    DefineEach<kIntegers>("mulhi",
                          [](auto a, auto b) {
                            return Unsigned(MultiplyHigh(a, b)) -
                                   (a < 0 ? b : 0) - (b < 0 ? a : 0);
                          }),
    DefineEach<kIntegers>("clz",
                          [](auto a) { return std::countl_zero(Unsigned(a)); }),
    DefineEach<kIntegers>("ffs", [](auto a) { return __builtin_ffsll(a); }),
    DefineEach<kIntegers>("popc",
                          [](auto a) { return std::popcount(Unsigned(a)); }),

    // Conversions of float8. They take and give the bits of a float32.
    Define<1, 1 << kCardlessI32>(
        "encode e4m3", [](auto a) { return EncodeFloat8<3, 7, 448>(a); }),
    Define<1, 1 << kCardlessI32>(
        "encode e5m2", [](auto a) { return EncodeFloat8<2, 15, 57344>(a); }),
    Define<1, 1 << kCardlessI32>("decode e4m3",
                                 [](auto a) { return DecodeE4M3(a); }),

    // Floats. Unlike "min" and "max", the next two ignore a NaN.
    Define<2, kFloats, kCombiner>(
        "fmin", [](auto a, auto b) { return Select(b == b, Min(a, b), a); }),
    Define<2, kFloats, kCombiner>(
        "fmax", [](auto a, auto b) { return Select(b == b, Max(a, b), a); }),
    Define<2, kFloats, kTest>("islessgreater",
                              [](auto a, auto b) { return (a < b) | (b < a); }),
    Define<2, kFloats, kTest>(
        "isordered", [](auto a, auto b) { return (a == a) & (b == b); }),
    Define<1, kFloats, kTest>("isnan", [](auto a) { return a != a; }),
    Define<1, kFloats, kTest>(
        "isinf", []<typename V>(V a) { return Abs(a) == Highest<V>(); }),
    Define<1, kFloats, kTest>(
        "finite", []<typename V>(V a) { return Abs(a) < Highest<V>(); }),
    Define<1, kFloats, kTest>("signbit", [](auto a) { return a.ToBits() < 0; }),
    Define<2, kFloats>("div", [](auto a, auto b) { return a / b; }),
    Define<2, kFloats>("copysign",
                       [](auto a, auto b) { return CopySign(a, b); }),
    Define<2, kFloats>("fdim",
                       [](auto a, auto b) { return Select(a <= b, 0, a - b); }),
    Define<1, kFloats>("rcp", [](auto a) { return 1 / a; }),
    Define<1, kFloats>("relu", [](auto a) { return Select(a < 0, 0, a); }),
    Define<1, kFloats>("saturate", [](auto a) { return Min(Max(a, 0), 1); }),
    Define<1, kFloats>("floor", [](auto a) { return Round<kCardlessDown>(a); }),
    Define<1, kFloats>("ceil", [](auto a) { return Round<kCardlessUp>(a); }),
    Define<1, kFloats>("trunc",
                       [](auto a) { return Round<kCardlessToZero>(a); }),
    Define<1, kFloats>("rint",
                       [](auto a) { return Round<kCardlessToEven>(a); }),
    Define<1, kFloats>("sqrt", [](auto a) { return Sqrt(a); }),
    Define<1, kFloats>("rsqrt", [](auto a) { return 1 / Sqrt(a); }),
    Define<1, kFloats>("exp", [](auto a) { return Exp(a); }),
    Define<1, kFloats>("exp2", [](auto a) { return Exp2(a); }),
    Define<1, kFloats>(
        "exp10",
        []<typename V>(V a) { return Library<kCardlessPow>(V(10), a); }),
    Define<1, kFloats>("expm1", [](auto a) { return Expm1(a); }),
    Define<1, kFloats>("log", [](auto a) { return Log(a); }),
    Define<1, kFloats>("log1p", [](auto a) { return Log1p(a); }),
    Define<1, kFloats>("tanh", [](auto a) { return Tanh(a); }),
    Define<1, kFloats>("normcdf",
                       [](auto a) {
                         return Library<kCardlessErfc>(
                                    a * (-std::numbers::sqrt2 / 2)) *
                                0.5;
                       }),
    FromLibrary<kCardlessAcos>("acos"),
    FromLibrary<kCardlessAcosh>("acosh"),
    FromLibrary<kCardlessAsin>("asin"),
    FromLibrary<kCardlessAsinh>("asinh"),
    FromLibrary<kCardlessAtan>("atan"),
    FromLibrary<kCardlessAtan2, 2>("atan2"),
    FromLibrary<kCardlessAtanh>("atanh"),
    FromLibrary<kCardlessCos>("cos"),
    FromLibrary<kCardlessCosh>("cosh"),
    FromLibrary<kCardlessErf>("erf"),
    FromLibrary<kCardlessErfc>("erfc"),
    FromLibrary<kCardlessErfcx>("erfcx"),
    FromLibrary<kCardlessErfinv>("erfinv"),
    FromLibrary<kCardlessFmod, 2>("fmod"),
    FromLibrary<kCardlessHypot, 2>("hypot"),
    FromLibrary<kCardlessI0>("cyl_bessel_i0"),
    FromLibrary<kCardlessI1>("cyl_bessel_i1"),
    FromLibrary<kCardlessLgamma>("lgamma"),
    FromLibrary<kCardlessLog10>("log10"),
    FromLibrary<kCardlessLog2>("log2"),
    FromLibrary<kCardlessNdtri>("normcdfinv"),
    FromLibrary<kCardlessPow, 2>("pow"),
    FromLibrary<kCardlessSin>("sin"),
    FromLibrary<kCardlessSinh>("sinh"),
    FromLibrary<kCardlessTan>("tan"),
    DefineEach<kFloats>("round", [](auto a) { return std::round(a); }),
    DefineEach<kFloats>("cbrt", [](auto a) { return std::cbrt(a); }),
    DefineEach<kFloats>("tgamma", [](auto a) { return std::tgamma(a); }),
    DefineEach<kFloats>("logb", [](auto a) { return std::logb(a); }),
    DefineEach<kFloats>("ilogb", [](auto a) { return std::ilogb(a); }),
    DefineEach<kFloats>("j0", [](double a) { return j0(a); }),
    DefineEach<kFloats>("j1", [](double a) { return j1(a); }),
    DefineEach<kFloats>("y0", [](double a) { return y0(a); }),
    DefineEach<kFloats>("y1", [](double a) { return y1(a); }),
    DefineEach<kFloats>("nextafter",
                        [](auto a, auto b) { return std::nextafter(a, b); }),
    DefineEach<kFloats>("remainder",
                        [](auto a, auto b) { return std::remainder(a, b); }),
    DefineEach<kFloats>("ldexp",
                        [](auto a, double b) {
                          return std::ldexp(a, static_cast<int>(std::fmax(
                                                   -4096, std::fmin(b, 4096))));
                        }),
};

// The C library copies rows of a few KiB with `rep movsb`, which is slower when
// the tensor is not in the cache. The next program or iteration is likely to
// load what follows this row, so a load prefetches that.
template <bool kLoads>
void CopyRow(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr size_t kLine = kCardlessVectorBytes;
  if (bytes < kLine) return void(std::memcpy(to, from, bytes));
  for (size_t at = 0; at + kLine < bytes; at += kLine) {
    std::memcpy(to + at, from + at, kLine);
    if (kLoads) __builtin_prefetch(from + bytes + at, 0, 2);
  }
  std::memcpy(to + bytes - kLine, from + bytes - kLine, kLine);
}

template <typename T>
void FindSteps(int64_t* steps, const std::byte* input, int64_t rows,
               int64_t columns) {
  // With this limit, the addresses of a row cannot wrap around.
  constexpr int64_t kLongestStep = int64_t{1} << 35;
  const auto* row = reinterpret_cast<const std::make_unsigned_t<T>*>(input);
  for (int64_t i = 0; i < rows; ++i, row += columns) {
    const auto step = row[1] - row[0];
    auto differences = step ^ step;
    for (int64_t k = 1; k < columns; ++k)
      differences |= (row[k] - row[k - 1]) ^ step;
    // The last test finds 32-bit offsets that overflow within the row.
    const auto wide = int64_t{static_cast<T>(step)};
    const bool is_regular =
        differences == 0 && wide > -kLongestStep && wide < kLongestStep &&
        (sizeof(T) == 8 || static_cast<T>(row[0]) + wide * (columns - 1) ==
                               static_cast<T>(row[columns - 1]));
    steps[i] = is_regular ? wide : kIrregular;
  }
}

}  // namespace

template <>
const Functions& FunctionsBuiltFor<CARDLESS_REGISTER_BYTES>(
    const CardlessHost& host) {
  static constexpr Functions kAll = {kFunctions, CopyRow<true>, CopyRow<false>,
                                     FindSteps<int32_t>, FindSteps<int64_t>};
  if (cardless::host == nullptr) cardless::host = &host;
  return kAll;
}

}  // namespace cardless::triton
