"""The sandbox's configuration files."""
