"""The review page, where people see what was decided and put it right, and the report."""
