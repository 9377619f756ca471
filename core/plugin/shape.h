// Shape, the SDK's list of sizes, strides or dimensions.

#ifndef CARDLESS_CORE_PLUGIN_SHAPE_H_
#define CARDLESS_CORE_PLUGIN_SHAPE_H_

#include <cstdint>
#include <exception>
#include <initializer_list>

#include "core/plugin/abi.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct TooManyDimensions : std::exception {
  const char* what() const noexcept override {
    return "the tensors have too many dimensions together";
  }
};

// Multiplies two sizes. An overflow returns a size that cannot be allocated,
// instead of wrapping around to a small one.
inline int64_t SaturatedProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

// Holds sizes, strides or any other short list of integers, without using the
// heap. A negative index counts from the end.
class Shape {
 public:
  // The capacity leaves room for the few dimensions that a plan adds. The host
  // refuses a tensor of more than kCardlessMaxRank dimensions, and Unbox()
  // refuses a longer list.
  static constexpr int kCapacity = kCardlessMaxRank + 8;

  // With `= default`, `Shape{}` would clear the whole array.
  Shape() {}  // NOLINT(modernize-use-equals-default)
  Shape(const int64_t* values, int count) {
    for (int i = 0; i < count; ++i) push_back(values[i]);
  }
  Shape(std::initializer_list<int64_t> values)
      : Shape(values.begin(), static_cast<int>(values.size())) {}

  static Shape Filled(int count, int64_t value) {
    Shape shape;
    while (shape.size() < count) shape.push_back(value);
    return shape;
  }

  int size() const { return size_; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }
  int64_t operator[](int i) const { return values_[i < 0 ? size_ + i : i]; }
  int64_t& operator[](int i) { return values_[i < 0 ? size_ + i : i]; }
  void push_back(int64_t value) {
    if (size_ == kCapacity) Overflow();
    values_[size_++] = value;
  }

  Shape First(int count) const { return {values_, count}; }
  Shape From(int start) const { return {values_ + start, size_ - start}; }

  int64_t Product() const {
    int64_t product = 1;
    for (const int64_t value : *this)
      product = SaturatedProduct(product, value);
    return product;
  }

  // Returns the strides of a contiguous tensor that has these sizes.
  Shape ContiguousStrides() const {
    Shape strides = Filled(size_, 1);
    for (int i = size_ - 1; i > 0; --i)
      strides[i - 1] = SaturatedProduct(strides[i], values_[i]);
    return strides;
  }

  // Concatenates the two lists.
  friend Shape operator+(Shape a, const Shape& b) {
    for (const int64_t value : b) a.push_back(value);
    return a;
  }

  friend bool operator==(const Shape& a, const Shape& b) {
    return a.size_ == b.size_ &&
           __builtin_memcmp(a.values_, b.values_, a.size_ * sizeof a[0]) == 0;
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] static void Overflow() {
    throw TooManyDimensions();
  }

  int size_ = 0;
  int64_t values_[kCapacity];
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_SHAPE_H_
