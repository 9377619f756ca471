// The Loop of the JIT mode. It traces formulas into a program, and runs the
// code that was generated from it.

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/launch/loop.h"

namespace cardless::launch {
namespace {

class GeneratedLoop : public Loop {
 public:
  GeneratedLoop(const std::optional<LoopSpec>& spec,
                std::shared_ptr<const jit::Code> code)
      : Loop(spec),
        code_(std::move(code)),
        function_(code_->As<jit::LoopFunction>()) {}

  void Apply(const Cursor* cursors, int64_t rows,
             int64_t columns) const override {
    function_(cursors, rows, columns);
  }
  bool generated() const override { return true; }

 private:
  std::shared_ptr<const jit::Code> code_;
  jit::LoopFunction* function_;
};

struct Tracer : CardlessTracer {
  explicit Tracer(jit::Builder& builder)
      : CardlessTracer{Emit}, builder(builder) {}

  static int32_t Emit(CardlessTracer* self, CardlessOpcode opcode, Dtype type,
                      int32_t a, int32_t b, int32_t c, int64_t immediate) {
    return static_cast<Tracer*>(self)->builder.Emit(
        {opcode, type, {a, b, c}, immediate});
  }

  jit::Builder& builder;
};

std::vector<jit::OperandLayout> OperandsOf(const Chain& chain) {
  std::vector<jit::OperandLayout> operands;
  for (const auto& [spec, wires] : chain) {
    for (int i = 0; i < spec.count; ++i) {
      if (wires[i] < 0) continue;
      if (wires[i] >= std::ssize(operands)) operands.resize(wires[i] + 1);
      operands[wires[i]] = {spec.slots[i].dtype(), spec.slots[i].pattern};
    }
  }
  return operands;
}

}  // namespace

absl::StatusOr<jit::Program> Trace(const Chain& chain) {
  jit::Builder builder(OperandsOf(chain));
  Tracer tracer(builder);
  // These are the outputs so far, rounded as if they had been stored and loaded
  // again, so that fusion changes no bit.
  std::vector<jit::Value> forwarded;
  // The stores are emitted last, because an output may share its memory with an
  // input of a later formula.
  std::vector<std::pair<int, jit::Value>> stores;

  for (const Link& link : chain) {
    const LoopSpec& spec = link.spec;
    const auto rounded = [&](int slot, jit::Value value) {
      const LoopSpec::Slot& operand = spec.slots[slot];
      return operand.through() == operand.dtype()
                 ? value
                 : builder.Cast(value, operand.through());
    };
    jit::Value inputs[kCardlessMaxOperands];
    jit::Value outputs[kCardlessMaxOperands];
    for (int i = 0; i < spec.formula->input_count; ++i) {
      const jit::Value value = link.wires[i] < 0
                                   ? forwarded[Link::Forward(link.wires[i])]
                                   : builder.Load(link.wires[i]);
      inputs[i] = builder.Cast(rounded(i, value), spec.type);
    }
    spec.formula->trace(&tracer, spec.type, inputs, outputs);
    for (int i = 0; i < spec.formula->output_count; ++i) {
      const int slot = spec.OutputOperand(i);
      const jit::Value value = rounded(slot, outputs[i]);
      if (link.wires[slot] != Link::kDropped)
        stores.emplace_back(link.wires[slot], value);
      if (&link != &chain.back())
        forwarded.push_back(builder.Cast(value, spec.slots[slot].dtype()));
    }
  }
  for (const auto& [operand, value] : stores) builder.Store(operand, value);
  return std::move(builder).Build();
}

std::shared_ptr<const Loop> MakeGeneratedLoop(
    const Chain& chain, std::shared_ptr<const jit::Code> code) {
  return std::make_shared<GeneratedLoop>(
      chain.size() == 1 ? std::optional(chain[0].spec) : std::nullopt,
      std::move(code));
}

}  // namespace cardless::launch
