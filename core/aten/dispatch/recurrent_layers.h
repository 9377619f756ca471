#ifndef CARDLESS_CORE_ATEN_DISPATCH_RECURRENT_LAYERS_H_
#define CARDLESS_CORE_ATEN_DISPATCH_RECURRENT_LAYERS_H_

namespace cardless::aten {

// Defines `cardless::lstm` and `cardless::gru`, which stand in for PyTorch's
// composites. They send each layer to the plugin of `cardless::rnn_layer`,
// whereas the composites call several operators for each step.
void RegisterRecurrentLayers();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_RECURRENT_LAYERS_H_
