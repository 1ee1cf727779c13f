"""Runs scenarios against any part: fixed, enumerated and generated. Shrinks what fails."""
