// The JIT's side of a Loop: traces the formula between loads and stores.

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/launch/loop.h"

namespace cardless::launch {
namespace {

class GeneratedLoop : public Loop {
 public:
  explicit GeneratedLoop(std::shared_ptr<const jit::Code> code)
      : code_(std::move(code)), function_(code_->As<jit::LoopFunction>()) {}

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

}  // namespace

absl::StatusOr<jit::Program> Trace(const LoopSpec& spec) {
  std::vector<jit::Operand> operands;
  for (const LoopSpec::Operand& operand : spec.operands()) {
    operands.push_back({operand.dtype(), operand.pattern});
  }
  jit::Builder builder(std::move(operands));
  const auto rounded = [&](int index, jit::Value value) {
    const LoopSpec::Operand& operand = spec.slots[index];
    return operand.through() == operand.dtype()
               ? value
               : builder.Cast(value, operand.through());
  };

  jit::Value inputs[kCardlessMaxOperands];
  jit::Value outputs[kCardlessMaxOperands];
  for (int i = 0; i < spec.formula->input_count; ++i) {
    inputs[i] = builder.Cast(rounded(i, builder.Load(i)), spec.type);
  }
  Tracer tracer(builder);
  spec.formula->trace(&tracer, spec.type, inputs, outputs);
  for (int i = 0; i < spec.formula->output_count; ++i) {
    const int operand = spec.OutputOperand(i);
    builder.Store(operand, rounded(operand, outputs[i]));
  }
  return std::move(builder).Build();
}

std::shared_ptr<const Loop> MakeGeneratedLoop(
    std::shared_ptr<const jit::Code> code) {
  return std::make_shared<GeneratedLoop>(std::move(code));
}

}  // namespace cardless::launch
