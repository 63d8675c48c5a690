"""Runs the measures that are named, or all of them."""

import sys

import compare
import crowd
import growth
import idle
import internet
import many

if __name__ == "__main__":
    modules = (compare, crowd, internet, growth, idle, many)
    known = [name for module in modules for name in module.MEASURES]
    names = sys.argv[1:] or known
    if unknown := set(names) - set(known):
        sys.exit(f"no measure is called {', '.join(unknown)}; there are: {', '.join(known)}")
    for module in modules:
        if chosen := [name for name in names if name in module.MEASURES]:
            module.main(chosen)
