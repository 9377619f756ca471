"""The parts of a vendor's API that all vendors share."""
