// A check of the length of an integer list argument.

#ifndef CARDLESS_OPS_LIB_COMMON_LIST_LENGTH_H_
#define CARDLESS_OPS_LIB_COMMON_LIST_LENGTH_H_

#include "core/plugin/call.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// PyTorch's dispatcher does not enforce a length that a schema states, such as
// int[2], so plans have to.
inline void CheckLength(Call call, const char* name, const Shape& list,
                        int length) {
  call.Check(list.size() == length, name, " is expected to have ", length,
             " elements, but got ", list);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_LIST_LENGTH_H_
