"""The ML stack above the frameworks: what its files say, and whether it imports."""
