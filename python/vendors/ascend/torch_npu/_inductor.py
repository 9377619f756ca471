"""The vendor's guide has programs import this module. Here `torch.compile` needs nothing in it."""
