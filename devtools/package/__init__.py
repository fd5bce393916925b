"""Turns the built program into a tree that runs from any folder, with no conda environment."""


class PackagingError(Exception):
    """The message gives the cause and the remedy."""
