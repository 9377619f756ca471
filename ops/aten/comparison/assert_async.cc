#include <algorithm>
#include <array>

#include "core/plugin/kernel.h"

namespace cardless {
namespace {

struct AssertWithMessage {
  static constexpr auto kOp = "aten::_assert_async.msg";
  static void Plan(Call call, Tensor self, Text text) {
    call.Check(self.numel() == 1, "Boolean value of Tensor with ", self.numel(),
               " values is ambiguous");
    std::array<char, 1024> message = {};
    __builtin_memcpy(message.data(), text.data(),
                     std::min<size_t>(text.size(), message.size() - 1));
    const auto kernel = [message](Run run, View<const bool> holds) {
      if (!*holds.data())
        run.Fail(
            kCardlessRuntimeError,
            message[0] != 0
                ? message.data()
                : "Expected Tensor with single nonzero value, but got zero");
    };
    Launch(call, kernel, Reads(call.Cast(self, kCardlessBool)));
  }
};

struct Assert {
  static constexpr auto kOp = "aten::_assert_async";
  static void Plan(Call call, Tensor self) {
    AssertWithMessage::Plan(call, self, Text(Boxed<const char*>("").abi()));
  }
};

}  // namespace

CARDLESS_EXPORT(AssertWithMessage, Assert);

}  // namespace cardless
