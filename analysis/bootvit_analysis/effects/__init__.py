"""The statistics behind the sensitivity report."""
