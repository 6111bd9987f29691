"""Verifies and times the CUDA back end on a real GPU. scripts/test-gpu runs it."""
