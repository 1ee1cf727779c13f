"""The simulated surroundings of a target: a virtual clock, event loop and threads."""
