"""Imports the packages above the frameworks, in the examined interpreter."""
