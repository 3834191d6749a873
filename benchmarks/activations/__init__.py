"""Recording of a model's layers: their discovery, layout, activations and kernels."""
