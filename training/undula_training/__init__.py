"""Trains Undula's models with torch and exports them as bundles."""
