"""The adapters that `harnesscheck init` writes, once it has filled in their bracketed lines."""
