"""Monte Carlo evaluation of ACAP, the context-adaptive bandit, batched over seeds and settings."""

import lazy_loader

# Imported on first use: JAX, xarray and matplotlib take seconds, and `acap --help` needs none.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
