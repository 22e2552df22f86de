"""`import` and `export`: subscriptions as the rows of a spreadsheet."""
