"""The parts of `torch.musa`, where the vendor has them."""
