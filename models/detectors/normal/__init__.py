"""Scores the checkpoints of the normal-only methods, from their ONNX graphs and without torch."""
