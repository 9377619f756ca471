#include "jit/code_cache.h"

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <variant>

#include "gtest/gtest.h"
#include "jit/backend.h"

namespace cardless::jit {
namespace {

// Its "code" is one byte that tells the tiles apart. It is read, but never run.
class MarkingBackend : public Backend {
 public:
  CodeOrError Compile(const Source& source) const override {
    const auto mark = static_cast<uint8_t>(std::get<DotTile>(source).rows);
    return Code::Load({&mark, 1});
  }
};

TEST(CodeCacheTest, EvictsTheLeastRecentButNotFromUnderItsUser) {
  const size_t page = getpagesize();
  CodeCache cache(std::make_unique<MarkingBackend>(), 2 * page);
  const auto get = [&](int rows) {
    return cache.Get(DotTile{kCardlessF32, rows}).value();
  };
  const auto held = get(9);
  for (const int rows : {1, 2, 1, 3, 1})
    EXPECT_EQ(*get(rows)->As<const uint8_t>(), rows);
  EXPECT_EQ(cache.compiles(), 4);
  EXPECT_NE(get(9), held);
  EXPECT_EQ(*held->As<const uint8_t>(), 9);
}

}  // namespace
}  // namespace cardless::jit
