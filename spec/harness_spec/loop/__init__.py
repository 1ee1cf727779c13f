"""The loop part of the contract."""
