"""Undula: small signal models, served fast."""
