#!/bin/sh
# Usage: find_python.sh VERSION...
# Print the path of an interpreter that has one of the versions and can create a virtual environment, or nothing.
# python3 is preferred, and then each pythonVERSION in order.

probe='import ensurepip, sys
assert "%d.%d" % sys.version_info[:2] in sys.argv[1:]
print(sys.executable)'

python3 -c "$probe" "$@" 2>/dev/null && exit
for version in "$@"; do
    # pyenv's shims run only the version that it has selected. Other interpreters ignore the variable.
    PYENV_VERSION=$version "python$version" -c "$probe" "$@" 2>/dev/null && exit
done
exit 0
