"""Serialization of fitted objects: the codec, the stored names, the model file and migrations."""
