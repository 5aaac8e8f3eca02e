"""This module has only functions that other kernels call."""
