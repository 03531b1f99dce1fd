"""The objects that make up a fitted model: its members, its combiners and its metadata."""
