"""The shipped study files, packaged so that they run by name."""
