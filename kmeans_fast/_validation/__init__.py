"""Validation of parameters, arrays and feature names."""
