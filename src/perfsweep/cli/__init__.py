"""The command line. Commands import what they need when called, so that the light ones start quickly."""
