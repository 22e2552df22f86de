"""The demonstration: a throwaway cluster, and a simulated year of billing in it."""
