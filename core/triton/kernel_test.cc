// Tests the executor without Triton, on IR in the form that Triton prints.

#include "core/triton/kernel.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/launch/compiler.h"
#include "core/launch/isa.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sim/fuzzing.h"
#include "sim/thread_pool.h"

namespace cardless::triton {
namespace {

using launch::CompileMode;
using testing::HasSubstr;

constexpr int kSide = 8;
constexpr int kSize = kSide * kSide;

std::string Sample() {
  std::ifstream file("core/triton/sample.mlir");
  return {std::istreambuf_iterator<char>(file), {}};
}

launch::Compiler& CompilerFor(CompileMode mode) {
  static auto* const kJit =
      new launch::Compiler(launch::HostFeatures(), CompileMode::kJit);
  static auto* const kPrecompiled =
      new launch::Compiler(launch::HostFeatures(), CompileMode::kPrecompiled);
  return mode == CompileMode::kJit ? *kJit : *kPrecompiled;
}

Argument PointerTo(std::vector<float>& values) {
  const auto begin = reinterpret_cast<uintptr_t>(values.data());
  return {begin, {begin, begin + values.size() * sizeof(float)}};
}

// Runs three programs of a kernel whose parameters are x, out and rounds.
absl::Status RunKernel(const std::string& text, CompileMode mode,
                       std::vector<float>& x, std::vector<float>& out,
                       bool is_trial = false) {
  static constexpr CardlessHost kHost = {
      .find_function = [](CardlessFunction,
                          CardlessDtype) -> CardlessLaneFunction {
        return [](void*, const void*, int64_t) {};
      }};
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<Kernel> kernel,
      Kernel::Load(
          text, "triton::sample", {"x", "out", "rounds"},
          [](const std::string&, int line) { return line; }, kHost));
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<const sim::Kernel> code,
      kernel->Bind(CompilerFor(mode),
                   {{3, 1, 1}, {PointerTo(x), PointerTo(out), {2}}}));
  sim::ThreadPool pool;
  return code->Run({.is_trial = is_trial}, pool);
}

TEST(Kernel, ComputesTheSample) {
  std::vector<float> x(kSize);
  for (int i = 0; i < kSize; ++i) x[i] = static_cast<float>(i * 7 % 11 - 5);
  // Programs 0 and 1 add twice the row sums of x x', and program 2 returns
  // early.
  std::vector<float> expected(kSide + 1);
  for (int i = 0; i < kSide; ++i) {
    for (int k = 0; k < kSize; ++k)
      expected[i] += 4 * x[i * kSide + k % kSide] * x[k];
  }
  for (const CompileMode mode :
       {CompileMode::kPrecompiled, CompileMode::kJit}) {
    std::vector<float> out(kSide + 1);
    ASSERT_EQ(RunKernel(Sample(), mode, x, out), absl::OkStatus());
    // The last element is the place of the greatest of those sums.
    expected[kSide] = static_cast<float>(
        std::max_element(expected.begin(), expected.end() - 1) -
        expected.begin());
    EXPECT_EQ(out, expected);
  }
}

TEST(Kernel, NamesAnUnknownOperationAndItsLine) {
  std::vector<float> x(kSize);
  const absl::Status status =
      RunKernel(absl::StrReplaceAll(Sample(), {{"tt.trans", "tt.twist"}}),
                CompileMode::kPrecompiled, x, x);
  EXPECT_TRUE(absl::IsUnimplemented(status));
  EXPECT_THAT(
      status.message(),
      HasSubstr(
          "sample.py:22: cardless does not implement the operation tt.twist"));
}

TEST(Kernel, RefusesDeepNesting) {
  std::string text;
  for (int i = 0; i < 100'000; ++i) text += "\"a\"() ({";
  std::vector<float> x(kSize);
  EXPECT_THAT(RunKernel(text, CompileMode::kPrecompiled, x, x).message(),
              HasSubstr("nested"));
}

// A garbled kernel may be refused or compute nonsense, but it must leave the
// memory around its tensors alone, which ASan checks.
void ExpectNoCrash(const std::string& text, int& runs) {
  std::vector<float> x(kSize, 1);
  std::vector<float> out(kSide + 1);
  const absl::Status status = RunKernel(
      text,
      text.size() % 2 == 0 ? CompileMode::kJit : CompileMode::kPrecompiled, x,
      out, /*is_trial=*/true);
  EXPECT_TRUE(status.ok() || !status.message().empty());
  runs += status.ok() ? 1 : 0;
}

TEST(Kernel, SurvivesGarbledText) {
  int runs = 0;
  sim::Fuzz({Sample()}, 5000,
            [&](const std::string& text) { ExpectNoCrash(text, runs); });
  EXPECT_GT(runs, 0);
}

// Garbled bytes seldom get past the reader. Swapping words of the same kind
// gives IR that is well formed but makes no sense.
TEST(Kernel, SurvivesSwappedWords) {
  static std::mt19937_64 random;  // NOLINT(cert-msc*): it has to repeat.
  const std::string sample = Sample();
  struct Word {
    size_t begin;
    size_t size;
  };
  std::vector<Word> words;
  const size_t end = sample.rfind("\n})");
  for (const std::string_view word :
       absl::StrSplit(std::string_view(sample).substr(0, end),
                      absl::ByAnyChar(" \n,()<>[]{}:x"), absl::SkipEmpty())) {
    words.push_back(
        {static_cast<size_t>(word.data() - sample.data()), word.size()});
  }
  const auto kind = [&](Word word) {
    const char first = sample[word.begin];
    return first == 'f' ? 'i' : first >= '0' && first <= '9' ? '0' : first;
  };
  int runs = 0;
  for (int round = 0; round < 5000 && !HasFailure(); ++round) {
    Word target = words[random() % words.size()];
    while (std::string_view("%\"^i0").find(kind(target)) ==
           std::string_view::npos)
      target = words[random() % words.size()];
    Word source = words[random() % words.size()];
    while (kind(source) != kind(target))
      source = words[random() % words.size()];
    ExpectNoCrash(std::string(sample).replace(target.begin, target.size, sample,
                                              source.begin, source.size),
                  runs);
  }
  EXPECT_GT(runs, 500);
}

}  // namespace
}  // namespace cardless::triton
