"""The backends' knowledge of their libraries."""

import importlib.metadata

from ensemblecli.models.backends import base, list_backends


def test_version_is_found_under_an_alternative_distribution_name(monkeypatch):
    def get_installed_version(distribution_name):
        if distribution_name != "xgboost-cpu":
            raise importlib.metadata.PackageNotFoundError(distribution_name)
        return "3.5.9"

    monkeypatch.setattr(base, "version", get_installed_version)
    backend = next(backend for backend in list_backends() if backend.name == "xgboost")

    assert backend.get_version() == "3.5.9"
