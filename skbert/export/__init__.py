"""A fitted model as an ONNX folder. Importing this package does not need the onnx extra."""

from skbert.export._export import export_onnx, require_extra, trial_export

__all__ = ["export_onnx"]
