"""Has only C functions, which counting.pxd declares."""
