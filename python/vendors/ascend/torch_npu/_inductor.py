"""The vendor's guide has programs import this. Here `torch.compile` works without it."""
