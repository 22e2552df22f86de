"""The store's rules, over the kernel: state and a command in, changes and a result out.

The kernel has no memory, and most billing faults are faults of memory. An `Account` is what the store remembers
about one subscription, a `Book` runs commands against accounts, and each module in `verbs` is one command.
"""
