// The host's table, and how errors travel to it.

#ifndef CARDLESS_CORE_PLUGIN_HOST_H_
#define CARDLESS_CORE_PLUGIN_HOST_H_

#include <cstdint>
#include <exception>
#include <type_traits>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/shape.h"
#include "core/plugin/target.h"

// An inline variable is emitted only where it is used, so entry.cc can tell
// from the symbol whether a plugin has a JIT path, and no plugin has to say.
extern "C" inline const bool cardless_generates = true;

namespace cardless {
inline namespace CARDLESS_ISA {

inline void MayGenerate() { asm("" : : "m"(cardless_generates)); }

// Set when the plugin is loaded.
inline const CardlessHost* host = nullptr;

// Unwinds a plan or a kernel whose error the host already has. It is caught
// before the ABI.
struct Failed {};

// Passes on what a service returned, unless that tells of a failure.
auto Checked(auto result) {
  if (!result) throw Failed();
  return result;
}

// A number, a dtype, a string, a Shape or an argument, as the ABI passes it.
template <typename T>
class Boxed {
 public:
  explicit Boxed(const T& value) {
    if constexpr (std::is_same_v<T, Shape>) {
      for (int i = 0; i < value.size(); ++i) {
        items_[i] = Boxed<int64_t>(value[i]).abi();
      }
      abi_ = {.tag = kCardlessList, .count = value.size(), .items = items_};
    } else if constexpr (std::is_same_v<T, CardlessValue>) {
      abi_ = value;
    } else if constexpr (std::is_class_v<T>) {
      abi_ = value.abi();
    } else if constexpr (std::is_same_v<T, Dtype>) {
      abi_ = {.tag = kCardlessDtype, .integer = value};
    } else if constexpr (std::is_same_v<T, bool>) {
      abi_ = {.tag = kCardlessBoolean, .integer = value};
    } else if constexpr (std::is_integral_v<T>) {
      abi_ = {.tag = kCardlessInteger, .integer = value};
    } else if constexpr (std::is_floating_point_v<T>) {
      abi_ = {.tag = kCardlessReal, .real = value};
    } else {
      abi_ = {.tag = kCardlessString,
              .count = static_cast<int32_t>(__builtin_strlen(value)),
              .string = value};
    }
  }

  CardlessValue abi() const { return abi_; }

 private:
  CardlessValue abi_;
  CardlessValue items_[std::is_same_v<T, Shape> ? Shape::kCapacity : 1];
};

// Hands a message to `fail`, which is one of the host's two services for that.
template <typename... Parts>
[[gnu::cold, gnu::noinline]] void Report(auto fail, auto* context,
                                         CardlessError error,
                                         const Parts&... parts) {
  [&](const auto&... boxed) {
    const CardlessValue values[] = {boxed.abi()...};
    fail(context, error, values, sizeof...(parts));
  }(Boxed<std::decay_t<const Parts>>(parts)...);
}

// For a `catch (...)` before the ABI, which no exception may cross.
[[gnu::cold, gnu::noinline]] void ReportCaught(auto fail, auto* context) {
  try {
    throw;
  } catch (const Failed&) {
    return;  // The host has the error.
  } catch (const std::exception& error) {
    Report(fail, context, kCardlessRuntimeError, error.what());
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_HOST_H_
