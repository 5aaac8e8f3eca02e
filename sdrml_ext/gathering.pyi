"""Has only C functions, which gathering.pxd declares."""
