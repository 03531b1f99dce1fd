"""Rendering of results as terminal tables, JSON, CSV, Markdown, JUnit XML and HTML.

This package only formats values. It computes no statistics.
"""
