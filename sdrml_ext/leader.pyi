"""Has only C functions, which leader.pxd declares."""
