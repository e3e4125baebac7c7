"""The sweep file and the cluster file."""
