"""`envdoctor fix`: finds one plan for all package faults, proves it aside, and applies it so that it can be undone."""
