"""ONNX models, and the images that they run on."""
