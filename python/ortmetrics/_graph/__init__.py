"""General ONNX editing."""
