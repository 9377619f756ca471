// For tests of parsers. Run them with --config=asan and --config=ubsan too.

#ifndef CARDLESS_SIM_FUZZING_H_
#define CARDLESS_SIM_FUZZING_H_

#include <cstddef>
#include <random>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "gtest/gtest.h"

namespace cardless::sim {

// Calls `check` on valid `samples` that are cut, spliced and garbled. With
// --gtest_repeat, each round has different texts.
inline void Fuzz(const std::vector<std::string>& samples, int count,
                 absl::FunctionRef<void(const std::string&)> check) {
  static std::mt19937_64 random;  // NOLINT(cert-msc*): it has to repeat.
  const std::vector<std::string> extremes = {
      "0",          "-1",
      "4294967296", "9223372036854775807",
      "1e308",      "nan",
      "inf",        "[",
      "]",          ":",
      ",",          " ",
      ".",          std::string(8, '\xff')};
  const auto below = [](size_t end) { return random() % end; };
  for (int i = 0; i < count && !testing::Test::HasFailure(); ++i) {
    std::string text = samples[below(samples.size())];
    for (size_t edits = 1 + below(4); edits > 0; --edits) {
      const size_t at = below(text.size() + 1);
      const std::string& other = samples[below(samples.size())];
      const std::string pieces[] = {
          "", std::string(1, static_cast<char>(random())),
          extremes[below(extremes.size())],
          other.substr(below(other.size() + 1), below(32))};
      const std::string& piece = pieces[below(4)];
      const size_t replaced[] = {0, piece.size(), piece.size(),
                                 below(text.size() + 1)};
      text.replace(at, replaced[below(4)], piece);
    }
    check(text);
  }
}

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_FUZZING_H_
