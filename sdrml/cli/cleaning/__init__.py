"""De-duplicate the records of tables. `job` has the loop, and each other module one thing that the loop is given."""
