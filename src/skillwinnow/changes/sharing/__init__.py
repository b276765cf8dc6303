"""Install and update skills from shared directories and git repositories."""

from skillwinnow.changes.sharing.installer import install, update

__all__ = ["install", "update"]
