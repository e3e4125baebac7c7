"""How a task is started in an image."""
