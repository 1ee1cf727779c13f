"""What can go wrong besides a violation, by whose fault it is."""


class UsageError(Exception):
    """The suite was called wrongly. Exit status 2."""


class AdapterError(Exception):
    """The adapter is broken, so nothing can be said of what stands behind it. Exit status 2."""


class Mishap(Exception):
    """One scenario could not be run to its end, or not fairly. It is evidence of nothing."""
