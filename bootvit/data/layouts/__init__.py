"""The ways in which data sets are published, each read into a listing of images."""
