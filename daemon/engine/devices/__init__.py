"""The reconciler around the pure machine in `core.device`: it gathers the inputs, writes the outcomes, and sends."""
