"""The task part of the contract."""
