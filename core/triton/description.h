// What is known of a kernel before it runs.

#ifndef CARDLESS_CORE_TRITON_DESCRIPTION_H_
#define CARDLESS_CORE_TRITON_DESCRIPTION_H_

#include <string>
#include <string_view>
#include <vector>

#include "core/plugin/dtype.h"
#include "sim/launch.h"

namespace cardless::triton {

// What a kernel may do with the memory behind a pointer.
struct Usage {
  bool is_read = false;
  bool is_written = false;
};

struct Parameter : Usage {
  std::string name;
  Dtype dtype;
  int pointee_bytes;  // It is 0 for a number.
  // Whether the kernel turns the pointer into data, which it or a later kernel
  // may follow.
  bool escapes = false;
};

struct SourceLine {
  std::string text;  // It is like "kernels.py:12".
  sim::Site site;
};

struct Description {
  std::string_view op;
  std::vector<Parameter> parameters;
  // The use of addresses that are loaded from a table or made from integers.
  Usage anywhere;
  bool prints = false;
  // Whether it has atomics, volatile loads or prints, whose order shows.
  bool is_ordered = false;
  // Whether a program looks at what an atomic or a volatile load gives it, and
  // so may use that as a lock.
  bool synchronizes = false;
  std::vector<SourceLine> lines;  // There is one for each location of the IR.
};

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_DESCRIPTION_H_
