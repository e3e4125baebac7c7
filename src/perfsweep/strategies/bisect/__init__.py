"""The search for the first slow commit or value."""
