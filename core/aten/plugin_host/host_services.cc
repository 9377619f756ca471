#include "core/aten/plugin_host/host_services.h"

#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/operand.h"
#include "core/aten/plugin_host/call.h"
#include "core/aten/plugin_host/math_library.h"
#include "core/launch/kernels.h"

namespace cardless::aten {
namespace {

std::string Print(const CardlessValue* parts, int32_t count,
                  std::string_view separator = "") {
  const auto print = [](std::string* text, const CardlessValue& part) {
    switch (part.tag) {
      case kCardlessString:
        return absl::StrAppend(text, std::string_view(part.string, part.count));
      case kCardlessBoolean:
        return absl::StrAppend(text, part.integer != 0 ? "True" : "False");
      case kCardlessInteger:
        return absl::StrAppend(text, part.integer);
      case kCardlessReal:
        return absl::StrAppend(text, part.real);
      case kCardlessDtype:
        return absl::StrAppend(
            text,
            c10::toString(ToScalarType(static_cast<Dtype>(part.integer))));
      case kCardlessList:
        return absl::StrAppend(text, "[", Print(part.items, part.count, ", "),
                               "]");
      default:
        return absl::StrAppend(text,
                               part.tag == kCardlessNone ? "None" : "Tensor");
    }
  };
  return absl::StrJoin(std::span(parts, count), separator, print);
}

absl::Status ToStatus(CardlessError error, std::string_view message) {
  return error == kCardlessIndexError ? absl::OutOfRangeError(message)
                                      : absl::InvalidArgumentError(message);
}

void Fail(CardlessCall* call, CardlessError error, const CardlessValue* parts,
          int32_t count) {
  try {
    if (error == kCardlessDeclined) throw Declined{Print(parts, count)};
    const std::string message =
        absl::StrCat(call->name(), ": ", Print(parts, count));
    TORCH_CHECK_VALUE(error != kCardlessValueError, message);
    TORCH_CHECK_TYPE(error != kCardlessTypeError, message);
    TORCH_CHECK_NOT_IMPLEMENTED(error != kCardlessNotImplemented, message);
    Throw(ToStatus(error, message));
  } catch (...) {
    call->error = std::current_exception();
  }
}

// Wraps a method of CardlessCall as a C function, which returns false or null
// in place of throwing.
template <auto kMethod>
struct Service;

template <typename Result, typename... Arguments,
          Result (CardlessCall::*kMethod)(Arguments...)>
struct Service<kMethod> {
  static std::conditional_t<std::is_void_v<Result>, bool, Result> Call(
      CardlessCall* call, Arguments... arguments) {
    try {
      if constexpr (std::is_void_v<Result>) {
        (call->*kMethod)(arguments...);
        return true;
      } else {
        return (call->*kMethod)(arguments...);
      }
    } catch (...) {
      call->error = std::current_exception();
      return {};
    }
  }
};

}  // namespace

CardlessHost HostServices() {
  return {
      .struct_size = sizeof(CardlessHost),
      .abi_version = kCardlessAbiVersion,
      .isa = kCardlessBaseline,
      .fail = Fail,
      .destination = Service<&CardlessCall::Destination>::Call,
      .allocate = Service<&CardlessCall::Allocate>::Call,
      .view = Service<&CardlessCall::View>::Call,
      .check_apart = Service<&CardlessCall::CheckApart>::Call,
      .new_list = Service<&CardlessCall::NewList>::Call,
      .set_results = Service<&CardlessCall::SetResults>::Call,
      .copy = Service<&CardlessCall::Copy>::Call,
      .map = Service<&CardlessCall::Map>::Call,
      .reduce = Service<&CardlessCall::Reduce>::Call,
      .contract = Service<&CardlessCall::Contract>::Call,
      .launch = Service<&CardlessCall::Launch>::Call,
      .invoke = Service<&CardlessCall::Invoke>::Call,
      .read_count = Service<&CardlessCall::ReadCount>::Call,
      .reserve_random = Service<&CardlessCall::ReserveRandom>::Call,
      .parallel_for = launch::ParallelFor,
      .scratch = launch::TakeScratch,
      .random_bits = launch::DrawBits,
      .fail_run =
          [](CardlessRun* run, CardlessError error, const CardlessValue* parts,
             int32_t count) {
            launch::FailRun(run, ToStatus(error, Print(parts, count)));
          },
      .multiply = launch::Multiply,
      .find_function = FindFunction,
      .rows = Service<&CardlessCall::Rows>::Call,
  };
}

}  // namespace cardless::aten
