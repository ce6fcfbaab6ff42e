"""Copying a whole store out to a file, and in from one."""
