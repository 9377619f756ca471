"""The release of torch_musa that the API and the rules follow, under any PyTorch."""

__version__ = "2.7.1"
git_version = "8b583b3f2fd0d9d3d9e74b9ec588a25d8bed1a30"
