"""The parts of `sdrml detect`, which are imported only when it runs."""
