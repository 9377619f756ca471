"""Finds faults in a program through the rules and the sanitizer, and reports them."""
