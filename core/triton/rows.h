// Walks over the addresses of one access, and checks their bounds. Only
// memory.cc uses this.

#ifndef CARDLESS_CORE_TRITON_ROWS_H_
#define CARDLESS_CORE_TRITON_ROWS_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <utility>

#include "core/triton/frame.h"
#include "core/triton/functions.h"
#include "core/triton/origins.h"
#include "core/triton/tile.h"

namespace cardless::triton {

// The columns from the first true element of a row's mask to its last.
struct Span {
  int32_t begin;
  int32_t end;
  int32_t is_solid;  // Whether all elements in between are true too.
};

// The inputs that every access starts with. Each has an entry for each row.
enum RowInput : uint8_t {
  kBase,     // An address.
  kOffsets,  // The first of the row's offsets from that address.
  kStep,     // The difference between those offsets, or kIrregular.
  kIsOn,     // Whether the row is accessed at all.
  kMask,     // The first of the row's bools.
  kSpan,
  kRowInputs,
};

// What is known of an access when its kernel is compiled.
struct RowLayout {
  int64_t columns;
  // The distances in bytes between a row's offsets, and between its bools. Each
  // is 0 if the access has none.
  int offset_bytes = 0;
  int mask_bytes = 0;
  int64_t scale = 0;  // The bytes that an offset of 1 stands for.
  Origins origins;
};

// Returns the memory around `address` that the origins may reach, or an empty
// range.
AddressRange FindBounds(const Call& call, const Origins& origins,
                        uintptr_t address);

// Says where an address lies, as in "element 8 of `x`, whose storage has ...".
std::string DescribeStray(const Frame& frame, const Origins& origins,
                          uintptr_t address, int element_bytes);

// One run of an access whose elements have kBytes.
template <int kBytes>
class RowWalk {
 public:
  RowWalk(const RowLayout& layout, const Call& call)
      : layout_(layout), call_(call) {}

  // Returns a range of the row's columns that are all accessed. `at(i)` is the
  // address of the row's entry in input i.
  static Span SolidPart(auto at) {
    const auto& span = *reinterpret_cast<const Span*>(at(kSpan));
    return *at(kIsOn) != std::byte{0} && span.is_solid != 0 ? span : Span();
  }

  // Calls `inside(column, address, bytes)` for contiguous pieces of the row
  // that are within bounds, and `outside(column, address)` for each other
  // element that the mask has.
  void Visit(auto at, auto inside, auto outside) {
    const Span span = *reinterpret_cast<const Span*>(at(kSpan));
    if (*at(kIsOn) == std::byte{0} || span.begin == span.end) return;
    const auto address_of = [&, base = *reinterpret_cast<uintptr_t*>(at(kBase)),
                             offsets = at(kOffsets)](int64_t column) {
      const std::byte* entry = offsets + column * layout_.offset_bytes;
      const uintptr_t offset = layout_.offset_bytes == 8
                                   ? *reinterpret_cast<const int64_t*>(entry)
                                   : *reinterpret_cast<const int32_t*>(entry);
      return base + offset * layout_.scale;
    };
    const auto visit_run = [&](int64_t column, int64_t count, uintptr_t address,
                               int64_t stride) {
      const int64_t reach = (count - 1) * stride;
      const bool fits =
          Has(reach < 0 ? address + reach : address, std::abs(reach) + kBytes);
      if (fits && count > 1 && stride == kBytes)
        return inside(column, address, count * kBytes);
      for (int64_t i = column; i < column + count; ++i, address += stride)
        fits || Has(address, kBytes) ? inside(i, address, kBytes)
                                     : outside(i, address);
    };

    const int64_t step = *reinterpret_cast<const int64_t*>(at(kStep));
    if (span.is_solid != 0 && step != kIrregular) {
      return visit_run(span.begin, span.end - span.begin,
                       address_of(span.begin), step * layout_.scale);
    }
    const auto is_on = [&, mask = at(kMask)](int64_t column) {
      return mask[column * layout_.mask_bytes] != std::byte{0};
    };
    for (int64_t column = span.begin, count = 1; column < span.end;
         column += std::exchange(count, 1)) {
      if (!is_on(column)) continue;
      const uintptr_t address = address_of(column);
      while (column + count < span.end && is_on(column + count) &&
             address_of(column + count) == address + count * kBytes) {
        ++count;
      }
      visit_run(column, count, address, kBytes);
    }
  }

 private:
  bool Has(uintptr_t address, uintptr_t bytes) {
    if (!bounds_.Contains(address))
      bounds_ = FindBounds(call_, layout_.origins, address);
    return bounds_.Contains(address) && bytes <= bounds_.end - address;
  }

  const RowLayout& layout_;
  const Call& call_;
  AddressRange bounds_;  // The next address is likely to be in these too.
};

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_ROWS_H_
