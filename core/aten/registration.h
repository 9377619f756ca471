#ifndef CARDLESS_CORE_ATEN_REGISTRATION_H_
#define CARDLESS_CORE_ATEN_REGISTRATION_H_

namespace cardless::aten {

// Makes PyTorch's PrivateUse1 device the simulated card, but starts nothing.
// Loading the library does not do this, since another backend may own that
// device type.
void RegisterDevice();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_REGISTRATION_H_
