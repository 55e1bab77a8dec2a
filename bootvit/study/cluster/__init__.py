"""Runs on Ray: the connection, the nodes, Tune and Train."""
