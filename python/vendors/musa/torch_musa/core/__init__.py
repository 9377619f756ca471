"""The parts of `torch.musa`, where the vendor has them."""

# The release of the vendor's toolkit whose behaviour is simulated.
MUSA_VERSION = "40300"
