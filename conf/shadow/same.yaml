# The target's own recipe, after its search if it has one.
