"""Plumbing that knows nothing of turns: files, the model hub, progress, plug-ins and ONNX sessions."""
