"""Whether what was learnt on one data set, or on one amount of data, holds on another."""
