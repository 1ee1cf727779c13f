"""The gate part of the contract."""
