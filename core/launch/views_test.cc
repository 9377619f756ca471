#include "core/launch/views.h"

#include <gtest/gtest.h>

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <random>

namespace cardless::launch {
namespace {

constexpr size_t kBytes = 4096;
using Bytes = std::bitset<kBytes>;
std::array<std::byte, kBytes> memory;

sim::Operand RandomView(std::mt19937& random) {
  const auto below = [&](int bound) {
    return static_cast<int64_t>(random() % bound);
  };
  sim::Operand view = {.element_bytes = static_cast<uint8_t>(1 << below(3))};
  view.data = memory.data() + below(40) * view.element_bytes;
  for (int64_t rank = below(4); rank > 0; --rank) {
    view.sizes.push_back(below(6));
    view.strides.push_back(below(20));
  }
  return view;
}

void Enumerate(const sim::Operand& view, size_t dim, int64_t element,
               Bytes& bytes) {
  if (dim == view.sizes.size()) {
    for (uint8_t i = 0; i < view.element_bytes; ++i)
      bytes.set(view.data - memory.data() + element * view.element_bytes + i);
    return;
  }
  for (int64_t i = 0; i < view.sizes[dim]; ++i)
    Enumerate(view, dim + 1, element + i * view.strides[dim], bytes);
}

Bytes BytesOf(const sim::Operand& view) {
  Bytes bytes;
  Enumerate(view, 0, 0, bytes);
  return bytes;
}

TEST(Views, IntersectAsTheirBytesDo) {
  std::mt19937 random(1);
  for (int i = 0; i < 50000; ++i) {
    const sim::Operand a = RandomView(random);
    const sim::Operand b = RandomView(random);
    ASSERT_EQ(Intersect(a, b), (BytesOf(a) & BytesOf(b)).any()) << i;
  }
}

TEST(Views, AreCoveredByTheirRuns) {
  std::mt19937 random(2);
  for (int i = 0; i < 5000; ++i) {
    const sim::Operand view = RandomView(random);
    Bytes covered;
    ForEachRun(view, [&](int64_t offset, int64_t bytes) {
      while (bytes-- > 0)
        covered.set(view.data - memory.data() + offset + bytes);
    });
    ASSERT_EQ(covered, BytesOf(view)) << i;
  }
}

}  // namespace
}  // namespace cardless::launch
