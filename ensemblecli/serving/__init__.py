"""Serving of a saved model: prediction, explanation and export to ONNX."""
