// The host's table of services, and the way in which errors are reported to it.

#ifndef CARDLESS_CORE_PLUGIN_INTERNAL_HOST_H_
#define CARDLESS_CORE_PLUGIN_INTERNAL_HOST_H_

#include <cstdint>
#include <exception>
#include <type_traits>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/shape.h"
#include "core/plugin/target.h"

// The compiler emits an inline variable only where it is used. entry.cc can
// therefore tell from this symbol whether a plugin has a JIT path, and no
// plugin has to declare that.
extern "C" inline const bool cardless_generates = true;

namespace cardless {
inline namespace CARDLESS_ISA {

// Marks the plugin as one that may queue generated code. It emits no
// instruction.
inline void MayGenerate() { asm("" : : "m"(cardless_generates)); }

// Export() sets this when the plugin is loaded.
inline const CardlessHost* host = nullptr;

// This exception unwinds a plan or a kernel whose error has already been
// reported to the host. It is caught before it reaches the ABI.
struct Failed {};

// Returns the result of a host service, or throws Failed if it is false or
// null.
auto Checked(auto result) {
  if (!result) throw Failed();
  return result;
}

// Converts a number, a dtype, a string, a Shape or an argument to a
// CardlessValue. The value of a Shape points into this object.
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

// Reports an error through `fail`, which is the host's `fail` or `fail_run`.
template <typename... Parts>
[[gnu::cold, gnu::noinline]] void Report(auto fail, auto* context,
                                         CardlessError error,
                                         const Parts&... parts) {
  [&](const auto&... boxed) {
    const CardlessValue values[] = {boxed.abi()...};
    fail(context, error, values, sizeof...(parts));
  }(Boxed<std::decay_t<const Parts>>(parts)...);
}

// Reports the exception that is being handled. Call it from a `catch (...)` at
// the ABI's boundary, which no exception may cross.
[[gnu::cold, gnu::noinline]] void ReportCaught(auto fail, auto* context) {
  try {
    throw;
  } catch (const Failed&) {
    return;  // The error was reported before it was thrown.
  } catch (const std::exception& error) {
    Report(fail, context, kCardlessRuntimeError, error.what());
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_INTERNAL_HOST_H_
