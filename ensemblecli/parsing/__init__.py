"""Parsing of files into raw tables, and of their text into numbers, quantities and dates."""
