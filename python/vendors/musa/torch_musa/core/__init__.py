"""The modules of `torch.musa`, at the paths where the vendor has them."""
