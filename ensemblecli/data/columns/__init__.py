"""From the columns of a raw table to features: type inference, and the reader for fitted models."""
