"""One module per command, named after it.

Nothing lists them. The server imports a module when its command is first used, and the build finds them all to
generate their SQL functions, client methods and reference entries.
"""
