"""Toolformer in JAX. `__init__.pyi` lists the exports, which load when first used, so that JAX can wait."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
