#include "core/tools/observer.h"

#include <string>

#include "gtest/gtest.h"

namespace cardless::tools {
namespace {

struct Named final : Observer {
  explicit Named(char name, bool is_timing = false)
      : name(name), is_timing(is_timing) {}
  bool times_launches() const override { return is_timing; }

  char name;
  bool is_timing;
};

std::string AttachedNames() {
  std::string names;
  Observers::ForEach(
      [&](Observer& each) { names += dynamic_cast<Named&>(each).name; });
  return names;
}

TEST(ObserversTest, KeepTheOrderOfTheirFirstAttachment) {
  static Named a('a');
  static Named b('b', /*is_timing=*/true);
  EXPECT_FALSE(Observers::any());
  Observers::Attach(a);
  EXPECT_FALSE(Observers::any_times_launches());
  // More often than there are slots.
  for (int i = 0; i < 100; ++i) Observers::Attach(b);
  EXPECT_TRUE(Observers::any_times_launches());
  Observers::Detach(a);
  EXPECT_EQ(AttachedNames(), "b");
  Observers::Attach(a);
  EXPECT_EQ(AttachedNames(), "ab");
  Observers::Detach(a);
  Observers::Detach(b);
  EXPECT_FALSE(Observers::any());
}

}  // namespace
}  // namespace cardless::tools
