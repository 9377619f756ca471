// Argument checks for the vendors' operators. Each message names the argument,
// and says what is accepted.
//
// A plugin uses these only for calls that it cannot compute on any chip, such
// as shapes that do not agree. The card's own limits are rules, in the YAML
// file beside the plugin (docs/rules.md).

#ifndef CARDLESS_OPS_LIB_COMMON_REFUSALS_H_
#define CARDLESS_OPS_LIB_COMMON_REFUSALS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/plugin/call.h"
#include "core/plugin/export.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr DtypeSet kHalves = 1 << kCardlessF16 | 1 << kCardlessBF16;

// The message leaves out float64, because a plugin takes it but no card does.
// An absent tensor passes this check and the four after it.
inline void AcceptDtypes(Call call, const char* name, Layout tensor,
                         DtypeSet accepted) {
  if (!tensor || Contains(accepted, tensor.dtype())) return;
  CardlessValue dtypes[kDtypeCount];
  int count = 0;
  for (int dtype = 0; dtype < kCardlessF64; ++dtype) {
    if (Contains(accepted, static_cast<Dtype>(dtype)))
      dtypes[count++] = Boxed<Dtype>(static_cast<Dtype>(dtype)).abi();
  }
  call.Fail(
      kCardlessRuntimeError, "`", name, "` has the dtype ", tensor.dtype(),
      ", but only ",
      CardlessValue{.tag = kCardlessList, .count = count, .items = dtypes},
      " are accepted");
}

inline void AcceptDtypeOf(Call call, const char* name, Layout tensor,
                          const char* other_name, Layout other) {
  if (!tensor) return;
  call.Check(tensor.dtype() == other.dtype(), "`", name, "` has the dtype ",
             tensor.dtype(), ", but needs that of `", other_name, "`, ",
             other.dtype());
}

inline void AcceptRanks(Call call, const char* name, Layout tensor, int least,
                        int most) {
  if (!tensor || (tensor.rank() >= least && tensor.rank() <= most)) return;
  call.Check(least != most, "`", name, "` has the shape ", tensor.sizes(),
             ", but needs ", least, " dimensions");
  call.Fail(kCardlessRuntimeError, "`", name, "` has the shape ",
            tensor.sizes(), ", but needs ", least, " to ", most, " dimensions");
}
inline void AcceptRank(Call call, const char* name, Layout tensor, int rank) {
  AcceptRanks(call, name, tensor, rank, rank);
}

inline void AcceptShape(Call call, const char* name, Layout tensor,
                        const Shape& shape) {
  if (!tensor) return;
  call.Check(tensor.sizes() == shape, "`", name, "` has the shape ",
             tensor.sizes(), ", but needs ", shape);
}

inline void AcceptNonEmpty(Call call, const char* name, Layout tensor) {
  call.Check(tensor.numel() > 0, "`", name, "` has the shape ", tensor.sizes(),
             ", but must not be empty");
}

// Checks that `tensor` has the dtype and shape of `other`, or is absent.
inline void AcceptLike(Call call, const char* name, Layout tensor,
                       const char* other_name, Layout other) {
  AcceptDtypeOf(call, name, tensor, other_name, other);
  AcceptShape(call, name, tensor, other.sizes());
}

inline void AcceptBroadcast(Call call, const char* name, Layout tensor,
                            const Shape& shape) {
  bool fits = tensor.rank() <= shape.size();
  for (int dim = -tensor.rank(); fits && dim < 0; ++dim)
    fits = tensor.size(dim) == 1 || tensor.size(dim) == shape[dim];
  call.Check(fits, "`", name, "` has the shape ", tensor.sizes(),
             ", but has to broadcast to ", shape);
}

inline void AcceptMultiple(Call call, const char* name, Layout tensor, int dim,
                           int64_t factor) {
  call.Check(tensor.size(dim) % factor == 0, "`", name, "` has the shape ",
             tensor.sizes(), ", but dimension ", dim,
             " has to be a multiple of ", factor);
}

inline void AcceptRange(Call call, const char* name, int64_t value,
                        int64_t least, int64_t most = INT64_MAX) {
  if (value >= least && value <= most) return;
  call.Check(most != INT64_MAX, "`", name, "` is ", value,
             ", but has to be at least ", least);
  call.Fail(kCardlessRuntimeError, "`", name, "` is ", value, ", but only ",
            least, " to ", most, " are accepted");
}

inline void AcceptValues(Call call, const char* name, int64_t value,
                         const Shape& accepted) {
  call.Check(std::ranges::count(accepted, value) > 0, "`", name, "` is ", value,
             ", but only ", accepted, " are accepted");
}

// Checks a list argument that is a shape, and returns its number of elements.
inline int64_t AcceptSizes(Call call, const char* name, const Shape& sizes) {
  const int64_t count = sizes.Product();
  call.Check(count < INT64_MAX / 2 &&
                 std::ranges::all_of(
                     sizes, [](int64_t size) { return size >= 0; }),
             "`", name, "` is ", sizes, ", which is no tensor's shape");
  return count;
}

// Checks that `text` is one of `words`, and returns its index among them.
template <size_t kCount>
int AcceptWords(Call call, const char* name, Text text,
                const char* const (&words)[kCount]) {
  CardlessValue boxed[kCount];
  for (size_t i = 0; i < kCount; ++i) {
    if (text == words[i]) return static_cast<int>(i);
    boxed[i] = Boxed<const char*>(words[i]).abi();
  }
  call.Fail(
      kCardlessRuntimeError, "`", name, "` is '", text, "', but only ",
      CardlessValue{.tag = kCardlessList, .count = kCount, .items = boxed},
      " are accepted");
}

// Refuses an option that the vendor declares but gives no meaning to.
inline void AcceptDefault(Call call, const char* name, bool is_default) {
  call.Check(is_default, "`", name,
             "` is reserved, and only its default is accepted");
}

// Checks that an optional tensor is present. `when` completes the message.
inline void Require(Call call, const char* name, Layout tensor,
                    const char* when) {
  call.Check(static_cast<bool>(tensor), "`", name, "` is None, but is needed ",
             when);
}

// Checks that an optional tensor is absent. `when` completes the message.
inline void AcceptOnlyNone(Call call, const char* name, Layout tensor,
                           const char* when) {
  call.Check(!tensor, "`", name, "` has to be None ", when);
}

// Raises NotImplementedError, for what cardless lacks. `option` names that in
// the message, as in "`y_scale`".
inline void NotImplementedIf(Call call, bool condition, const auto&... option) {
  if (condition)
    call.Fail(kCardlessNotImplemented, "cardless does not implement ",
              option...);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_REFUSALS_H_
