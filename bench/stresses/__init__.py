"""The parts of `scripts/bench stress`."""
