"""The settings are in pyproject.toml. This file only makes an editable install include the data files."""

from setuptools import Distribution, setup


class WithDataFiles(Distribution):
    has_data = Distribution.has_data_files  # the name by which setuptools asks for them in an editable install


setup(distclass=WithDataFiles)
