// Compares generated code with the interpreter, bit for bit. Every operand ends
// at a guard page.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "jit/code.h"
#include "jit/ir/interpreter.h"
#include "jit/ir/microkernel.h"
#include "jit/ir/printer.h"
#include "jit/ir/program.h"
#include "jit/testing.h"
#include "jit/x86/backend.h"

namespace cardless::jit {
namespace {

constexpr Dtype kLaneTypes[] = {kCardlessI32, kCardlessI64, kCardlessF32,
                                kCardlessF64};

class Random {
 public:
  explicit Random(int seed) : engine_(seed) {}

  int Below(size_t bound) { return static_cast<int>(engine_() % bound); }
  auto Of(const auto& choices) { return choices[Below(std::size(choices))]; }

  template <typename T>
  T Element() {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    constexpr double kSpecial[] = {0.0,   -0.0,      0.5,        2.5,
                                   65520, 1e-7,      1e-40,      3e9,
                                   -1e19, kInfinity, -kInfinity, NAN};
    if constexpr (IsFloat(kDtypeOf<T>)) {
      return CastElement<T>(Below(4) == 0 ? Of(kSpecial)
                                          : (Below(20001) - 10000) / 997.0);
    } else {
      return CastElement<T>(static_cast<int64_t>(engine_()) >> Below(64));
    }
  }

 private:
  std::mt19937_64 engine_;
};

// A lane function that overwrites every register that the calling convention
// allows it to.
template <typename Word>
void MixBits(void* a, const void* b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<Word*>(a)[i] ^= static_cast<const Word*>(b)[i] >> 9;
  }
  if (__builtin_cpu_supports("avx")) asm volatile("vzeroall");
  asm volatile(
      ".irp r, ax, cx, dx, si, di, 8, 9, 10, 11; mov $-1, %%r\\r; .endr" ::
          : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11",
            "memory");
}

// Makes random, well-typed programs that use every opcode, dtype and pattern,
// and have enough live values to need spills.
class ProgramMaker {
 public:
  explicit ProgramMaker(Random& random)
      : random_(random),
        narrow_(random.Below(2) == 0),
        carried_(random.Below(3) == 0 ? 1 + random.Below(4) : 0),
        state_(random.Below(2) == 0 ? Pattern::kCarried : Pattern::kCycled),
        inputs_(carried_ + 1 + random.Below(8)),
        operands_(MakeOperands()),
        builder_(operands_) {}

  Program Make() && {
    for (int i = 0; i < inputs_; ++i) {
      Keep(builder_.Load(i), LaneType(operands_[i].dtype));
    }
    for (int i = random_.Below(120); i > 0; --i) AddInstruction();
    for (int i = 0; i < std::ssize(operands_); ++i) {
      if (i < carried_ || i >= inputs_) builder_.Store(i, Mixture());
    }
    return std::move(builder_).Build().value();
  }

  const std::vector<OperandLayout>& operands() const { return operands_; }

 private:
  Dtype AnyDtype() {
    const auto dtype = static_cast<Dtype>(random_.Below(kDtypeCount));
    return narrow_ && SizeOf(dtype) == 8 ? AnyDtype() : dtype;
  }

  std::vector<OperandLayout> MakeOperands() {
    constexpr Pattern kPatterns[] = {Pattern::kBroadcast, Pattern::kStrided,
                                     Pattern::kContiguous,
                                     Pattern::kContiguous};
    std::vector<OperandLayout> operands;
    const int count = inputs_ + (carried_ > 0 ? 0 : 1) + random_.Below(3);
    for (int i = 0; i < count; ++i) {
      const std::span<const Pattern> patterns(kPatterns);
      operands.push_back(
          i < carried_
              ? OperandLayout{LaneType(AnyDtype()), state_}
              : OperandLayout{AnyDtype(),
                              random_.Of(patterns.subspan(i >= inputs_))});
    }
    return operands;
  }

  void Keep(Value value, Dtype type) { values_.emplace_back(value, type); }

  Value Any(Dtype type) {
    return builder_.Emit(kCardlessConvert, type, random_.Of(values_).first);
  }

  // It is unspecified which NaN an operation returns, so no result may depend
  // on a NaN's bits.
  Value WithoutNan(Value value, Dtype type) {
    const Value is_number =
        builder_.Emit(kCardlessEqual, MaskType(type), value, value);
    return builder_.Emit(kCardlessSelect, type, is_number, value,
                         builder_.Constant(type, 1));
  }

  // Returns a value that may depend on the bits of all earlier ones, which
  // keeps them live.
  Value Mixture() {
    auto [mixture, type] = random_.Of(values_);
    if (random_.Below(2) == 0) return mixture;
    const Dtype bits = narrow_ ? kCardlessI32 : kCardlessI64;
    mixture = builder_.Constant(bits, 0);
    for (const auto& [value, its_type] : values_) {
      const Value word = builder_.Emit(kCardlessBitcast, MaskType(its_type),
                                       WithoutNan(value, its_type));
      mixture = builder_.Emit(kCardlessAdd, bits, mixture,
                              builder_.Emit(kCardlessConvert, bits, word));
    }
    return mixture;
  }

  void AddInstruction() {
    const auto opcode =
        static_cast<CardlessOpcode>(random_.Below(kCardlessLoad));
    Dtype type = LaneType(AnyDtype());
    Instruction instruction = {opcode, type, {Any(type), Any(type), kNoValue}};
    auto& [a, b, c] = instruction.arguments;
    switch (opcode) {
      case kCardlessConstant:
        return Keep(builder_.Constant(type, random_.Element<int64_t>()), type);
      case kCardlessConvert:
      case kCardlessRoundToHalf: {
        const Dtype dtype = AnyDtype();
        return Keep(builder_.Cast(a, dtype), LaneType(dtype));
      }
      case kCardlessRound:
      case kCardlessSqrt:
        instruction.immediate = random_.Below(4);
        b = kNoValue;
        [[fallthrough]];
      case kCardlessDiv:
        if (!IsFloat(type)) return;
        break;
      case kCardlessCall:
        a = WithoutNan(a, type);
        b = WithoutNan(b, type);
        instruction.immediate = std::bit_cast<int64_t>(
            SizeOf(type) == 4 ? &MixBits<uint32_t> : &MixBits<uint64_t>);
        break;
      case kCardlessFma:
        c = Any(type);
        break;
      case kCardlessSelect:
        c = a;
        a = builder_.Emit(kCardlessLess, MaskType(type), Any(type), Any(type));
        break;
      case kCardlessEqual:
      case kCardlessLess:
      case kCardlessLessEqual:
        instruction.type = MaskType(type);
        break;
      case kCardlessBitcast:
        instruction.type = random_.Of(kLaneTypes);
        if (SizeOf(instruction.type) != SizeOf(type)) return;
        [[fallthrough]];
      case kCardlessShiftLeft:
      case kCardlessShiftRight:
        instruction.immediate = random_.Below(8UL * SizeOf(type));
        a = WithoutNan(a, type);
        b = kNoValue;
        break;
      case kCardlessAnd:
      case kCardlessOr:
      case kCardlessXor:
        a = WithoutNan(a, type);
        b = WithoutNan(b, type);
        break;
      default:
        break;
    }
    Keep(builder_.Emit(instruction), instruction.type);
  }

  Random& random_;
  const bool narrow_;  // Without 64-bit values, vectors have twice the lanes.
  const int carried_;
  const Pattern state_;
  const int inputs_;
  const std::vector<OperandLayout> operands_;
  Builder builder_;
  std::vector<std::pair<Value, Dtype>> values_;
};

// Holds random operands for one block. The same seed gives the same contents.
struct Block {
  Block(const std::vector<OperandLayout>& operands, int rows, int columns,
        int seed) {
    Random random(seed);
    for (const auto [dtype, pattern] : operands) {
      int64_t stride = pattern == Pattern::kBroadcast ? 0 : 1;
      if (pattern == Pattern::kStrided) stride += 1 + random.Below(3);
      const int64_t row_length = pattern == Pattern::kCycled
                                     ? int64_t{kCardlessRowLanes}
                                     : (columns - 1) * stride + 1;
      const int64_t row_stride =
          pattern == Pattern::kCarried ? 0 : row_length + random.Below(3);
      const int64_t size = SizeOf(dtype);
      const GuardedBuffer& buffer =
          buffers.emplace_back(((rows - 1) * row_stride + row_length) * size);
      VisitDtype(dtype, [&]<typename T>() {
        for (T& element : buffer.As<T>()) element = random.Element<T>();
      });
      cursors.push_back(
          {buffer.bytes().data(), stride * size, row_stride * size});
    }
  }

  std::deque<GuardedBuffer> buffers;
  std::vector<Cursor> cursors;
};

template <typename T>
bool SameBitsOrBothNan(T a, T b) {
  using Bytes = std::array<std::byte, sizeof(T)>;
  return std::bit_cast<Bytes>(a) == std::bit_cast<Bytes>(b) ||
         (std::isnan(CastElement<double>(a)) &&
          std::isnan(CastElement<double>(b)));
}

constexpr CardlessFeatures kAvx2 = kCardlessFeatureAvx2;
constexpr CardlessFeatures kAvx512 = kAvx2 | kCardlessFeatureAvx512;
constexpr CardlessFeatures kEveryFeature =
    kAvx512 | kCardlessFeatureAvx512Vnni | kCardlessFeatureAvx512Bf16;

CodeOrError Compile(const Source& source, CardlessFeatures features) {
  return NewX86Backend(features)->Compile(source);
}

class EmitterTest : public testing::TestWithParam<CardlessFeatures> {
 protected:
  void SetUp() override {
    const bool can_run = GetParam() == kAvx2
                             ? __builtin_cpu_supports("x86-64-v3")
                             : __builtin_cpu_supports("x86-64-v4");
    if (!can_run) GTEST_SKIP() << "This CPU lacks the ISA.";
  }

  template <typename T>
  void CheckGemm(int rows, int columns, int panel, Random& random) {
    const int k_size = random.Below(40);
    const int a_stride = k_size + random.Below(3);
    const int c_stride = columns + random.Below(3);
    const GuardedBuffer a(((rows - 1) * a_stride + k_size) * sizeof(T));
    const GuardedBuffer b(sizeof(T) * k_size * panel);
    const GuardedBuffer c(((rows - 1) * c_stride + columns) * sizeof(T));
    for (const GuardedBuffer* buffer : {&a, &b, &c}) {
      for (T& x : buffer->As<T>()) x = (random.Below(2001) - 1000) / T{777};
    }
    const bool accumulate = random.Below(2) == 0;

    std::vector<T> expected(c.As<T>().begin(), c.As<T>().end());
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) {
        T sum = 0;
        for (int k = 0; k < k_size; ++k) {
          sum = std::fma(a.As<T>()[i * a_stride + k], b.As<T>()[k * panel + j],
                         sum);
        }
        T& element = expected[i * c_stride + j];
        element = accumulate ? element + sum : sum;
      }
    }

    const auto code =
        Compile(GemmTile{kDtypeOf<T>, kDtypeOf<T>, rows, columns, panel},
                GetParam())
            .value();
    constexpr int64_t kSize = sizeof(T);
    const GemmArguments arguments = {.a = a.bytes().data(),
                                     .a_stride = a_stride * kSize,
                                     .b = b.bytes().data(),
                                     .c = c.bytes().data(),
                                     .c_stride = c_stride * kSize,
                                     .steps = k_size,
                                     .columns = columns,
                                     .accumulate = accumulate};
    code->template As<GemmFunction>()(&arguments);
    EXPECT_TRUE(std::ranges::equal(c.As<T>(), expected))
        << rows << " x " << columns << " x " << k_size;
  }
};

TEST_P(EmitterTest, RandomProgramsMatchTheInterpreter) {
  for (int seed = 0; seed < 1500; ++seed) {
    Random random(seed);
    ProgramMaker maker(random);
    const std::vector<OperandLayout> operands = maker.operands();
    const Program program = std::move(maker).Make();
    const CodeOrError code = Compile(program, GetParam());
    ASSERT_TRUE(code.ok()) << "seed " << seed << ": " << code.status();

    const int rows = 1 + random.Below(3);
    const int columns = 1 + random.Below(seed % 2 == 0 ? 20 : 100);
    const Block expected(operands, rows, columns, seed);
    const Block actual(operands, rows, columns, seed);
    Interpret(program, expected.cursors.data(), rows, columns);
    (*code)->As<LoopFunction>()(actual.cursors.data(), rows, columns);
    for (size_t i = 0; i < operands.size(); ++i) {
      bool same = false;
      VisitDtype(operands[i].dtype, [&]<typename T>() {
        same = std::ranges::equal(actual.buffers[i].As<T>(),
                                  expected.buffers[i].As<T>(),
                                  SameBitsOrBothNan<T>);
      });
      ASSERT_TRUE(same) << "seed " << seed << ", operand " << i;
    }
  }
}

TEST_P(EmitterTest, EveryGemmTileMatchesAPlainLoop) {
  Random random(0);
  const int panel_bytes = GetParam() == kAvx2 ? 64 : 256;
  for (int rows = 1; rows <= 6; ++rows) {
    for (int columns = 1; columns <= panel_bytes / 4; ++columns) {
      CheckGemm<float>(rows, columns, panel_bytes / 4, random);
      if (columns <= panel_bytes / 8)
        CheckGemm<double>(rows, columns, panel_bytes / 8, random);
    }
  }
}

// The shape is data, so the emitter is not tied to the one that the core uses.
TEST_P(EmitterTest, ATileOfAnotherShapeMatchesAPlainLoop) {
  Random random(0);
  for (int columns = 1; columns <= 32; ++columns)
    CheckGemm<float>(2, columns, 32, random);
}

INSTANTIATE_TEST_SUITE_P(Isas, EmitterTest, testing::Values(kAvx2, kAvx512));

// This test needs no support from the CPU, because it runs no code. xbyak
// refuses an instruction that has no encoding.
TEST(EncodingTest, EveryIsaAssemblesOnAnyHost) {
  for (const CardlessFeatures features : {kAvx2, kAvx512}) {
    for (int seed = 0; seed < 200; ++seed) {
      Random random(seed);
      const CodeOrError code = Compile(ProgramMaker(random).Make(), features);
      ASSERT_TRUE(code.ok()) << "seed " << seed << ": " << code.status();
    }
  }
}

TEST(EncodingTest, EveryMicrokernelAssemblesOnAnyHost) {
  for (const GemmTile& tile :
       {GemmTile{kCardlessBF16, kCardlessBF16, 6, 61, 64},
        GemmTile{kCardlessU8, kCardlessI8, 6, 64, 64},
        GemmTile{kCardlessI16, kCardlessI16, 6, 61, 64},
        GemmTile{kCardlessF32, kCardlessBF16, 6, 64, 64, true}}) {
    EXPECT_TRUE(Compile(tile, kEveryFeature).ok()) << tile.a;
  }
  EXPECT_TRUE(Compile(DotTile{kCardlessF16, kDotRows}, kAvx512).ok());
}

TEST(EncodingTest, RefusesATileThatTheIsaCannotCompute) {
  for (const GemmTile& tile : {GemmTile{kCardlessF32, kCardlessF32, 7, 8, 8},
                               GemmTile{kCardlessF32, kCardlessF32, 6, 80, 80},
                               GemmTile{kCardlessBF16, kCardlessBF16, 1, 8, 8},
                               GemmTile{kCardlessU8, kCardlessI8, 1, 8, 8}}) {
    EXPECT_FALSE(Compile(tile, kAvx512).ok()) << Print(tile);
  }
  EXPECT_EQ(NewX86Backend(0), nullptr);
}

}  // namespace
}  // namespace cardless::jit
