"""Measurements of the product beside PyTorch and Flask twins. See docs/benchmarks.md."""
