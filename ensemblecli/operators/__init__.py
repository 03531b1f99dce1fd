"""Operators: trained models as arrays and arithmetic that depend on no library's version.

An operator maps a matrix of shape `(row_count, input_count)` to one of shape
`(row_count, output_count)`. It runs on NumPy arrays to predict, and on `ndonnx` arrays to trace an
ONNX graph. The last operator of a classifier has one output per class.

Model files store the dataclass fields of each operator, as listed in serialization/stored_names.py.
"""
