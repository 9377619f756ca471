"""The loader of the vendor's transformer library, ATB."""
