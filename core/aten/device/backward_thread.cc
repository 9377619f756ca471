#include "core/aten/device/backward_thread.h"

#include <ATen/SavedTensorHooks.h>
#include <c10/core/AutogradState.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>

#include <atomic>
#include <cstddef>
#include <span>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/aten/device/allocator.h"
#include "core/tools/observer.h"

namespace cardless::aten {
namespace {

using torch::autograd::Node;

// In a larger graph the two wake-ups cost less than looking for a user's code.
constexpr size_t kMostSearchedNodes = 4096;

std::atomic<bool> saved_tensors_had_hooks = false;

bool RunsUsersCode(Node& node) {
  // libtorch_python does not export the class of a Python `Function`'s node.
  return std::string_view(typeid(node).name()).ends_with("PyNodeE") ||
         !node.pre_hooks().empty() || !node.post_hooks().empty() ||
         !node.tensor_pre_hooks().empty() ||
         node.tensor_post_acc_grad_hooks() != nullptr;
}

bool HasOnlyPyTorchsCode(std::span<const at::Tensor> roots) {
  std::vector<Node*> nodes;
  absl::flat_hash_set<Node*> seen;
  const auto add = [&](Node* node) {
    if (node != nullptr && seen.insert(node).second) nodes.push_back(node);
  };
  for (const at::Tensor& root : roots) {
    if (root.grad_fn() == nullptr || root.key_set().has_any(c10::python_ks))
      return false;
    add(root.grad_fn().get());
  }
  for (size_t next = 0; next < nodes.size(); ++next) {
    if (next == kMostSearchedNodes || RunsUsersCode(*nodes[next])) return false;
    for (const torch::autograd::Edge& edge : nodes[next]->next_edges())
      add(edge.function.get());
  }
  return !nodes.empty();
}

}  // namespace

void WatchSavedTensorHooks() {
  if (!saved_tensors_had_hooks.load(std::memory_order_relaxed) &&
      at::SavedTensorDefaultHooks::get_hooks())
    saved_tensors_had_hooks = true;
}

void RunBackwardFrom(std::span<const at::Tensor> roots,
                     absl::FunctionRef<void()> backward) {
  // Tools and memory pools act differently on the two threads.
  if (saved_tensors_had_hooks || tools::Observers::any() || HasChosenPool() ||
      c10::impl::TorchDispatchModeTLS::any_modes_set() ||
      !HasOnlyPyTorchsCode(roots))
    return backward();
  struct OnThisThread {
    OnThisThread() { state.set_multithreading_enabled(false); }
    ~OnThisThread() { state.set_multithreading_enabled(before); }

    c10::AutogradState& state = c10::AutogradState::get_tls_state();
    const bool before = state.get_multithreading_enabled();
  } const on_this_thread;
  backward();
}

}  // namespace cardless::aten
