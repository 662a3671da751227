"""Flower looks for an app's two halves in the app's own folder."""

from fedsom.integrations.flower import client, server

__all__ = ["client", "server"]
