"""The parts of a vendor's API that are not particular to the vendor."""
