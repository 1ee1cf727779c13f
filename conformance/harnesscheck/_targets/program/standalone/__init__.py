"""Scripts that run as processes of their own, perhaps under the user's Python.

They import only the standard library, and nothing of this package.
"""
