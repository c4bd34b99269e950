"""How the store fails. Each message is one line, and holds no password."""

from placement.errors import InputError


class StoreError(Exception):
    """The database cannot be reached or written for now. Trying again may help."""


class UnusableStoreError(InputError):
    """The store is corrupt, newer than this release, or in use. A person must act."""


class CorruptStoreError(UnusableStoreError):
    """The file is damaged, or is not a store."""


class DeposedError(Exception):
    """Another server has taken the lead, so nothing was written."""
