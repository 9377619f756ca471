"""The configuration of TorchAir."""
